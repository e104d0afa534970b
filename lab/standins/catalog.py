"""In place of a chart repository: each version of a chart is a list of plain manifests."""

import json
from collections.abc import Iterable
from pathlib import Path

from lab.api import Object
from lab.flux.tree import Files, documents, write
from lab.lab import Lab
from lab.standins.metadata import marked

FIRST_VERSION = "1.0.0"


class Catalog:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._charts: dict[str, dict[str, list[Object]]] = {}

    def publish(self, name: str, manifests: Iterable[Object]) -> str:
        """Add a chart's next version, and return it: 1.0.0, then 1.0.1."""
        versions = self._charts.setdefault(name, {})
        version = f"1.0.{len(versions)}"
        versions[version] = list(manifests)
        return version

    def resolve(self, name: str, wanted: str = "*") -> str | None:
        """The published version that `*` or an exact version stands for."""
        return next((v for v in reversed([*self._charts.get(name, {})]) if wanted in ("*", v)), None)

    def files(self, name: str, version: str, labels: dict[str, str]) -> Files:
        """A chart as it is packaged, with further labels on every object."""
        manifests = (marked(obj, "labels", labels) for obj in self._charts[name][version])
        return {
            f"{name}/Chart.yaml": json.dumps({"apiVersion": "v2", "name": name, "version": version}),
            f"{name}/templates/all.yaml": documents(manifests),
        }

    def pull(self, name: str, version: str, labels: dict[str, str]) -> Path:
        folder = self._lab.sandbox.path("chart")
        write(self.files(name, version, labels), folder)
        return folder / name
