"""Builds Helm charts from plain manifests, our own or those rendered from upstream charts."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from lab.api import Object
from lab.lab import Lab

# Upstream charts are not part of the repository. What uses them is skipped when this folder is absent.
RENDERED = Path(__file__).resolve().parents[4] / "shared" / "data" / "manifests"

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def rendered(name: str) -> list[Object]:
    """The objects of an upstream chart, such as `pixie`."""
    return [obj for obj in yaml.load_all((RENDERED / f"{name}.yaml").read_text(), _Loader) if obj]


def build_chart(lab: Lab, name: str, manifests: Sequence[Object], crds: Sequence[Object] = ()) -> Path:
    """A new chart that renders exactly these manifests, with `crds` in its crds/ folder."""
    chart = lab.sandbox.path("chart") / name
    chart.mkdir(parents=True)
    (chart / "Chart.yaml").write_text(yaml.safe_dump({"apiVersion": "v2", "name": name, "version": "0.1.0"}))
    for folder, objects in (("templates", manifests), ("crds", crds)):
        (chart / folder).mkdir()
        for number, obj in enumerate(objects):
            text = yaml.dump(obj, Dumper=_Dumper, sort_keys=False)
            if folder == "templates":
                text = text.replace("{{", '{{ "{{" }}')
            (chart / folder / f"{number:03}-{obj['kind'].lower()}.yaml").write_text(text)
    return chart
