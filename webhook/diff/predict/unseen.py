"""Which objects take more with them than Git shows, and which may hold data."""

import re
from collections.abc import Iterable

from webhook.diff.predict.stateful_sets import STATEFUL_SET, owns_claims
from webhook.diff.render.argocd.sets import cascades
from webhook.diff.render.model import OWN, Reason, Root, is_custom
from webhook.formatting.text import listing
from webhook.graph.fields import Json, mapping
from webhook.graph.graph import Graph
from webhook.graph.kinds import BUILT_IN
from webhook.graph.node import Node
from webhook.graph.refs import CLAIM, CRD, HELM_RELEASE, NAMESPACE, ApiKind, Ref
from webhook.graph.syncs import APPLICATION
from webhook.lint.applied import Applied
from webhook.profiles.catalog import Catalog
from webhook.profiles.core import COMPOSITE_DEFINITION

_TAKES_MORE = {
    HELM_RELEASE: (Reason.CHART, "its chart may hold claims"),
    NAMESPACE: (Reason.NOT_IN_GIT, "it may hold more than Git shows"),
    CRD: (Reason.NOT_IN_GIT, "it may have more instances than Git shows"),
    "Tenant.capsule.clastix.io": (Reason.NOT_IN_GIT, "the Namespaces that it owns go with it"),
    COMPOSITE_DEFINITION: (Reason.NOT_IN_GIT, "Crossplane deletes all the resources that it defines"),
    **dict.fromkeys(
        ("Configuration.pkg.crossplane.io", "Provider.pkg.crossplane.io"),
        (Reason.NOT_IN_GIT, "the definitions in its package go with it, and all their resources"),
    ),
}
# The fields with which custom resources, such as those of databases, usually ask for a volume.
_STORAGE = re.compile(
    r"'(?:storage(?:Class(?:Name)?|Size|G[Bb])?|diskSize|\w*[vV]olumeClaim(?:Templates?|Spec)|persistence)':"
)
# Those with which they ask for a Helm release, as k3s's HelmChart does.
_CHART = re.compile(r"'(?:chart(?:Name)?|helmCharts?)':")


def unseen_contents(node: Node, body: Json, catalog: Catalog) -> tuple[Reason, str] | None:
    """Why deleting an object may take more than Git shows, as a code and in words. None if it cannot."""
    kind = node.ref.kind
    if kind in catalog.root_kinds or kind in _TAKES_MORE:
        found = _TAKES_MORE.get(kind, (Reason.NOT_IN_GIT, "what it takes with it is not in Git"))
        return None if leaves_contents(node) else found
    if is_known_kind(kind, catalog):
        return None
    spec = repr(body.get("spec"))
    if _STORAGE.search(spec) and not _owns_scratch_space(kind, catalog):
        return Reason.NOT_IN_GIT, "its operator may delete claims with it"
    return _TAKES_MORE[HELM_RELEASE] if _CHART.search(spec) else None


def is_known_kind(kind: str, catalog: Catalog) -> bool:
    """Whether pruneguard knows what is lost with such an object, if anything."""
    return (
        not is_custom(kind)
        or kind in catalog.root_kinds
        or catalog.may_be_irreplaceable(ApiKind(kind, "", "", True))
    )


def unseen_prunes(node: Node, root: Root, *, moves: bool) -> tuple[Reason, str] | None:
    """The same for a root that was followed."""
    if leaves_contents(node) or (root.ref.kind == APPLICATION and not cascades(root.body)):
        return None
    if root.ref.kind == HELM_RELEASE and root.objects is None:
        reason, words = _TAKES_MORE[HELM_RELEASE]
        return (reason, f"may take claims with it: {root.gaps[0].detail}") if root.gaps else (reason, words)
    if gaps := root.gaps:
        return gaps[0].reason, f"it may prune more than Git shows: {gaps[0].detail}"
    if moves and root.cluster != OWN:
        return Reason.OTHER_CLUSTER, "it then prunes another cluster"
    return None


def leaves_contents(root: Node) -> bool:
    """Whether a deployer's root is known to go alone. One for another cluster has no inventory."""
    is_plain = root.ref.kind not in (NAMESPACE, CRD) and bool(root.inventories)
    return is_plain and not root.deletes_inventory


def lone_node(ref: Ref, body: Json, catalog: Catalog, defined: Iterable[ApiKind] = ()) -> Node:
    """A manifest's node, outside any cluster."""
    return Applied(Graph((*BUILT_IN.values(), *defined)), catalog).node(ref, body | {"status": {}})


def may_hold_data(ref: Ref, body: Json, catalog: Catalog, defined: Iterable[ApiKind] = ()) -> bool:
    """Whether deleting the object may destroy data, by its manifest and the `defined` kinds."""
    node = lone_node(ref, body, catalog, defined)
    if ref.kind == STATEFUL_SET and owns_claims(mapping(body, "spec")):
        return True
    return _is_irreplaceable(node) or unseen_contents(node, body, catalog) is not None


def _is_irreplaceable(node: Node) -> bool:
    return node.protection is not None and bool(node.protection.loses or node.protection.label)


def _owns_scratch_space(kind: str, catalog: Catalog) -> bool:
    """Whether the profiles say that a claim which such an object owns is meant to go with it."""
    name, _, group = kind.partition(".")
    claim = {"metadata": {"name": "any", "ownerReferences": [{"apiVersion": f"{group}/v1", "kind": name}]}}
    return not _is_irreplaceable(lone_node(Ref(CLAIM, "any", "any"), claim, catalog))


def may_strand(release: Ref, deleted: Iterable[Ref]) -> str:
    """A caution to append, if a HelmRelease is deleted with custom resources whose operator it may be.

    Without the chart, the only clue is a name: `widget-operator` for the group `widget.example.com`.
    """
    resources = [ref for ref in deleted if _is_named_after(release.name, ref.kind)]
    if release.kind != HELM_RELEASE or not resources:
        return ""
    return (
        f". It may also run the controller of {listing(resources)}. "
        "A resource whose controller goes first may never finish deleting, so remove it in an earlier commit"
    )


def _is_named_after(name: str, kind: str) -> bool:
    return is_custom(kind) and any(f"-{word}-" in f"-{name}-" for word in kind.split(".")[1:-1])
