"""The commands' `--profiles` folder."""

from pathlib import Path

from webhook.cli.exits import BadInput
from webhook.profiles.catalog import Catalog
from webhook.profiles.loading import BadProfile, load_strictly


def load_catalog(folder: Path | None) -> Catalog:
    try:
        return Catalog(load_strictly(folder).flattened())
    except BadProfile as error:
        raise BadInput(str(error)) from None
