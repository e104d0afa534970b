"""Whether a workload is the controller of a custom resource, and not just allowed to change it."""

from enum import IntEnum

from webhook.graph.finalizers import mentions, project_of
from webhook.graph.grants import USER_FACING, Grant, may_finalize, rules_in
from webhook.graph.node import LinkType, Node
from webhook.needs.controllers.inference import is_named_after
from webhook.needs.finalizers import Certainty, Finalizers
from webhook.needs.view import View


class _Fit(IntEnum):
    """How well a workload's rights fit those of a kind's controller."""

    NONE = 0
    WRITES_OBJECT = 1
    WRITES_STATUS = 2


def controls(view: View, finalizers: Finalizers, workload: Node, node: Node) -> bool:
    """Whether the workload removes the object's own finalizer, or no other workload's rights fit better.

    No workload controls a built-in kind, and a deployer controls nothing that it merely applies.
    """
    kind = view.graph.kinds[node.ref.kind]
    if not finalizers.inference.is_custom(kind):
        return False
    own = (name for name in node.finalizers if mentions(name, project_of(kind.group)))
    for found in (finalizers.controllers(node, name) for name in own):
        if found.certainty in (Certainty.DECLARED, Certainty.OBSERVED) and workload in found.workloads:
            return not _is_deployer(view, workload)
    fit = _fit(view, finalizers, workload, node)
    rivals = (one.workload for one in finalizers.candidates.of_kind(kind))
    return fit > _Fit.NONE and all(_fit(view, finalizers, rival, node) <= fit for rival in rivals)


def own_grants(finalizers: Finalizers, workload: Node) -> list[Grant]:
    """The workload's grants, less those that any user of a namespace may have."""
    return [one for one in finalizers.grants_of(workload) if one.role and one.role.ref not in USER_FACING]


def _fit(view: View, finalizers: Finalizers, workload: Node, node: Node) -> _Fit:
    """A wildcard, as in cluster-admin, counts only for a workload that is named after the kind's project.

    Even then it shows no right on the status, since the project's dashboard may have it too.
    """
    if _is_deployer(view, workload):
        return _Fit.NONE
    kind = view.graph.kinds[node.ref.kind]
    rules = rules_in(own_grants(finalizers, workload), node.ref.namespace)
    named = [rule for rule in rules if kind.group in rule.groups]
    if may_finalize(named, kind._replace(plural=f"{kind.plural}/status")):
        return _Fit.WRITES_STATUS
    counted = rules if is_named_after(workload, project_of(kind.group)) else named
    return _Fit.WRITES_OBJECT if may_finalize(counted, kind) else _Fit.NONE


def _is_deployer(view: View, workload: Node) -> bool:
    return not view.catalog.deployer_refs.isdisjoint(workload.targets(LinkType.CONTROLS))
