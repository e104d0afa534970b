"""What a history's repository has at one commit, and where. It has no names of a particular run."""

from dataclasses import dataclass, field
from enum import StrEnum

from lab.flux.repository import ROOT


class Part(StrEnum):
    """Manifests that are added, moved and removed together."""

    TENANT = "the tenant's Namespace"
    SYSTEM = "the operator's Namespace"
    CRD = "the CRD"
    OPERATOR = "the operator"
    WIDGET = "the Widget"
    DATABASE = "the database"
    CACHE = "the cache"


# Each has a claim and a ConfigMap.
STORES = (Part.DATABASE, Part.CACHE)
# What can be a chart as well as plain manifests.
APPS = (*STORES, Part.OPERATOR)
NEEDS = {
    Part.OPERATOR: (Part.SYSTEM, Part.CRD),
    Part.WIDGET: (Part.TENANT, Part.CRD),
    Part.DATABASE: (Part.TENANT,),
    Part.CACHE: (Part.TENANT,),
}


@dataclass
class Folder:
    """A folder's Kustomization or Application, which the root applies."""

    name: str
    path: str
    force: bool = False
    # Another folder.
    depends_on: str | None = None


@dataclass
class Release:
    """An app's HelmRelease. It installs into the app's Namespace."""

    name: str
    chart: str
    release_name: str | None = None
    # Whether the HelmRelease, and whether Helm's records, are in the app's Namespace or beside the root.
    is_beside_app: bool = False
    stores_beside_app: bool = False
    retries: int = 0
    # The chart has an invalid manifest.
    is_broken: bool = False


@dataclass
class Layout:
    """The state of Git, and of the one object that people manage by hand."""

    is_protected: bool
    folders: dict[str, Folder] = field(default_factory=dict)
    # The folder of each part that is in Git, or `ROOT`.
    places: dict[Part, str] = field(default_factory=dict)
    releases: dict[Part, Release] = field(default_factory=dict)
    # The CRD is among the operator's manifests, and its own place does not count.
    operator_has_crd: bool = False
    # A higher number gives a claim another storage class, and the operator's Deployment another name.
    editions: dict[Part, int] = field(default_factory=dict)
    has_manual_widget: bool = False
    # A higher number gives these another name. Only Argo CD's histories change them.
    account_edition: int = 0
    project_edition: int = 0
    # The edition of the template, if an ApplicationSet generates the folders' Applications.
    set_edition: int | None = None

    def place_of(self, part: Part) -> str | None:
        return self.places.get(Part.OPERATOR if part is Part.CRD and self.operator_has_crd else part)

    def has(self, *parts: Part) -> bool:
        return all(map(self.place_of, parts))

    def is_broken(self) -> bool:
        return any(release.is_broken for release in self.releases.values())

    def is_consistent(self) -> bool:
        """Whether Flux could install it in an empty cluster, in whichever order it takes the folders."""
        if any(folder in self._dependencies(folder) for folder in self.folders):
            return False
        return all(self._finds(part, needed) for part in self.places for needed in NEEDS.get(part, ()))

    def _finds(self, part: Part, needed: Part) -> bool:
        own, other = self.places[part], self.place_of(needed)
        if other is None or own in self._dependencies(other):
            return False
        if needed is Part.CRD:
            # A Kustomization applies nothing, not even the CRD's HelmRelease, while one kind is unknown.
            in_chart = self.operator_has_crd and Part.OPERATOR in self.releases
            return not (part is Part.WIDGET and in_chart and own == other)
        # An install that finds no Namespace is not repeated.
        return part not in self.releases or other in (ROOT, own, *self._dependencies(own))

    def _dependencies(self, folder: str) -> list[str]:
        found: list[str] = []
        while folder != ROOT and (needed := self.folders[folder].depends_on) and needed not in found:
            found.append(folder := needed)
        return found
