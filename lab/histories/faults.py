"""Finds where the live objects of a run differ from its last commit. It reads only plain data."""

from collections.abc import Iterator, Mapping

from lab.api import Object
from lab.argocd.objects import listed
from lab.flux.objects import is_ready
from lab.histories.manifests import CLAIM, WIDGET
from lab.histories.referee import Fault, Flaw
from lab.standins.metadata import is_deleting

_OPERATOR_KINDS = {"Deployment", "ServiceAccount", "ClusterRole", "ClusterRoleBinding"}


def object_faults(wanted: Mapping[str, Object], live: Mapping[str, Object]) -> Iterator[Fault]:
    """Both mappings have objects by their names."""
    yield from (Fault(name, Flaw.LEFT) for name in live.keys() - wanted.keys())
    for name, manifest in wanted.items():
        if flaw := _flaw(manifest, live.get(name)):
            yield Fault(name, flaw)
    if not _OPERATOR_KINDS.issubset(obj["kind"] for obj in live.values()):
        for name, obj in live.items():
            if obj["kind"] == WIDGET and obj["metadata"].get("finalizers"):
                yield Fault(name, Flaw.STRANDED)


def release_faults(wanted: set[str], statuses: Mapping[str, str], held: set[str]) -> Iterator[Fault]:
    """`statuses` are those of the newest records. `held` has the releases of HelmReleases that stay."""
    yield from (Fault(name, Flaw.MISSING) for name in wanted - statuses.keys())
    for name, status in statuses.items():
        if status == "uninstalling" and name in wanted | held:
            yield Fault(name, Flaw.UNINSTALLING)
        elif name not in wanted:
            yield Fault(name, Flaw.LEFT)
        elif status != "deployed":
            yield Fault(name, Flaw.NOT_READY)


def _flaw(manifest: Object, live: Object | None) -> Flaw | None:
    if live is None:
        return Flaw.MISSING
    if is_deleting(live):
        return Flaw.TERMINATING
    if live["kind"] == CLAIM and live["spec"]["storageClassName"] != manifest["spec"]["storageClassName"]:
        return Flaw.OUTDATED
    return None if _is_working(live) else Flaw.NOT_READY


def _is_working(obj: Object) -> bool:
    status = obj.get("status", {})
    match obj["kind"]:
        case "Kustomization" | "HelmRelease":
            return is_ready(obj) and not obj["spec"].get("suspend")
        case "Application":
            # What it has not pruned is a fault of that object.
            return all(one.get("requiresPruning") or one.get("status") == "Synced" for one in listed(obj))
        case "Deployment":
            return bool(status.get("availableReplicas"))
        case "PersistentVolumeClaim":
            return bool(status.get("phase") == "Bound")
        case "Widget":
            return bool(obj["metadata"].get("finalizers"))
    return True
