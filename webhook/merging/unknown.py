"""Where a delete takes more than Git shows, and which of those doubts a live cluster settles."""

import re
from collections.abc import Collection, Iterable

from webhook.deployers.lookup import is_api_object
from webhook.formatting.text import listing
from webhook.gitops.model import HELM_RELEASE, Object, Reason, Side, Unknown
from webhook.graph.refs import CRD, NAMESPACE, Ref, is_kubernetes_kind
from webhook.merging.clusters import OWN, cluster_of
from webhook.merging.report import Deleted
from webhook.needs.cascade import Cascade

_TAKES_MORE = {
    HELM_RELEASE: (Reason.CHART, "its chart may hold claims"),
    NAMESPACE: (Reason.NOT_IN_GIT, "it may hold more than Git shows"),
    CRD: (Reason.NOT_IN_GIT, "it may have more instances than Git shows"),
}
# The fields with which custom resources, such as those of databases, usually ask for a volume.
_STORAGE = re.compile(r"'(?:storage(?:Class(?:Name)?)?|volumeClaimTemplates?|persistence)':")
_DELETED = "is deleted"


def with_unseen_contents(
    unknown: list[Unknown],
    base: Side,
    deletes: list[Deleted],
    moving: Iterable[Cascade],
    root_kinds: Collection[str],
) -> list[Unknown]:
    """`unknown`, led by an entry for each deleted object that may take more with it than Git shows.

    Such an entry replaces any other about the same object.
    """
    fates = {ref: "may be deleted in a move" for cascade in moving for ref in cascade.nodes}
    fates |= {each.object: _DELETED for each in deletes}
    fates |= {each.parent: "is installed anew" for each in deletes if not is_api_object(each.object)}
    added: dict[Ref, Unknown] = {}
    for each in base.kustomizations.values():
        for ref, found in (each.objects or {}).items():
            if ref in fates and (more := _unseen(base, found, fates[ref], root_kinds)):
                detail = f"{ref} {fates[ref]}, and {more[1]}{_may_strand(ref, deletes)}"
                added[ref] = Unknown(each.ref, more[0], detail, found.file, ref)
    return [*added.values(), *(each for each in unknown if (each.object or each.kustomization) not in added)]


def _unseen(base: Side, found: Object, fate: str, root_kinds: Collection[str]) -> tuple[Reason, str] | None:
    """Why deleting the object may take more than Git shows, as a code and in words. None if it cannot."""
    kustomization, kind = base.kustomizations.get(found.ref), found.ref.kind
    if kustomization is None:
        if kind in root_kinds:
            return _TAKES_MORE.get(kind, (Reason.NOT_IN_GIT, "what it takes with it is not in Git"))
        asks_for_storage = not is_kubernetes_kind(kind) and _STORAGE.search(repr(found.body.get("spec")))
        return (Reason.NOT_IN_GIT, "its operator may delete claims with it") if asks_for_storage else None
    if gaps := [each for each in kustomization.unknown if each.object is None]:
        return gaps[0].reason, f"it may prune more than Git shows: {gaps[0].detail}"
    if cluster_of(kustomization) != OWN and fate != _DELETED:
        return Reason.OTHER_CLUSTER, "it then prunes another cluster"
    return None


def _may_strand(release: Ref, deletes: list[Deleted]) -> str:
    """A caution to append, if a HelmRelease is deleted with custom resources whose operator it may be.

    Without the chart, the only clue is a name: `widget-operator` for the group `widget.example.com`.
    """
    clusters = {each.cluster for each in deletes if each.object == release and release.kind == HELM_RELEASE}
    resources = [
        each.object
        for each in deletes
        if each.cluster in clusters and _is_named_after(release.name, each.object.kind)
    ]
    if not resources:
        return ""
    return (
        f". It may also run the controller of {listing(resources)}. "
        "A resource whose controller goes first may never finish deleting, so remove it in an earlier commit"
    )


def _is_named_after(name: str, kind: str) -> bool:
    if is_kubernetes_kind(kind) or kind.endswith(".toolkit.fluxcd.io"):
        return False
    return any(f"-{word}-" in f"-{name}-" for word in kind.split(".")[1:-1])


def left_open(unknown: list[Unknown], deleted: Cascade) -> list[Unknown]:
    """`unknown`, less the entries about deleted objects: the live cluster has shown what those take."""
    return [each for each in unknown if (each.object or each.kustomization) not in deleted]
