"""Loads the folder that a command is given with `--profiles`."""

from pathlib import Path

from webhook.cli.exits import BadInput
from webhook.profiles.catalog import Catalog
from webhook.profiles.loading import BadProfile, load_strictly


def load_catalog(folder: Path | None) -> Catalog:
    """The built-in profiles and those in `folder`. Raises `BadInput` if one does not load."""
    try:
        return Catalog(load_strictly(folder).flattened())
    except BadProfile as error:
        raise BadInput(str(error)) from None
