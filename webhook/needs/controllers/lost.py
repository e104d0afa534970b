"""Finalizers that no workload in the cluster removes."""

from webhook.graph import refs
from webhook.graph.finalizers import is_anonymous, is_kubernetes_own, project_of
from webhook.graph.grants import USER_FACING, may_finalize, rules_of
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Observation
from webhook.graph.refs import ApiKind, Ref
from webhook.graph.releases import release_of
from webhook.needs.controllers.inference import is_named_after, manager_sign
from webhook.needs.finalizers import Finalizers
from webhook.needs.view import View


def has_no_controller(view: View, finalizers: Finalizers, node: Node, finalizer: str) -> bool:
    """Whether a workload has to remove the finalizer, but none is known or guessed to do so.

    False while workloads or RBAC cannot be listed, since the controller may be among those.
    """
    return not (
        is_kubernetes_own(finalizer)
        or may_run_outside(view, node.ref.kind, finalizer)
        or not view.graph.unread.keys().isdisjoint(refs.WORKLOADS | refs.ROLES | refs.BINDINGS)
        or finalizers.controllers(node, finalizer).groups
    )


def may_run_outside(view: View, kind: str, finalizer: str) -> bool:
    """Whether a profile says that the finalizer's controller may run outside the cluster."""
    return any(rule.outside_cluster for rule in view.catalog.controllers_for(kind, finalizer))


def observation_of(view: View, node: Node, finalizer: str) -> Observation | None:
    return view.graph.records.get(Observation, Observation.key_for(node.ref.kind, finalizer))


def ran_in_cluster(view: View, finalizers: Finalizers, node: Node, finalizer: str) -> bool:
    """Whether the finalizer's missing controller was removed, or seems to have left its account.

    One that runs outside the cluster can have such an account too, so only reports go by this.
    """
    idle = _idle_accounts(view, finalizers, view.graph.kinds[node.ref.kind])
    return bool(idle) or was_removed(view, finalizers, node, finalizer)


def was_removed(view: View, finalizers: Finalizers, node: Node, finalizer: str) -> bool:
    """Whether the missing controller was seen to add the finalizer, or the release of its CRD has gone."""
    kind = view.graph.kinds[node.ref.kind]
    if observation_of(view, node, finalizer) is not None:
        return True
    crd = view.get(kind.crd)
    is_left = crd and crd.release and view.graph.knows(refs.SECRET) and release_of(view.graph, crd) is None
    return bool(is_left) and not may_have_hidden_controller(view, finalizers, node, finalizer)


def may_have_hidden_controller(view: View, finalizers: Finalizers, node: Node, finalizer: str) -> bool:
    """Whether a workload with broad rights may be the controller of a finalizer that seems to have none."""
    kind, manager = view.graph.kinds[node.ref.kind], node.manager_of(finalizer)
    if observation_of(view, node, finalizer) is not None or _idle_accounts(view, finalizers, kind):
        return False
    elsewhere = finalizers.able(node, finalizer).workloads  # instances that watch other namespaces
    return any(
        is_anonymous(finalizer)
        or manager_sign(one.workload, manager)
        or is_named_after(one.workload, project_of(finalizer))
        for one in finalizers.inference.candidates(kind, finalizer)
        if one.works_in(node.ref.namespace) and one.workload not in elsewhere
    )


def former_namespaces(view: View, finalizers: Finalizers, node: Node, finalizer: str) -> set[str]:
    """Where a finalizer's missing controller ran: it was seen there, or has left its account's binding."""
    observation = observation_of(view, node, finalizer)
    seen = [one.workload for one in observation.controllers] if observation else []
    return {ref.namespace for ref in seen + _idle_accounts(view, finalizers, view.graph.kinds[node.ref.kind])}


def _idle_accounts(view: View, finalizers: Finalizers, kind: ApiKind) -> list[Ref]:
    """The accounts that are still bound to a role for the custom kind, which no workload has any more."""
    return [
        subject
        for role in (finalizers.candidates.roles_for(kind) if finalizers.inference.is_custom(kind) else ())
        if role.ref not in USER_FACING
        and may_finalize([rule for rule in rules_of(role) if kind.group in rule.groups], kind)
        and not finalizers.candidates.bound_to(role)
        for binding in view.linked(LinkType.USES, role.ref)
        for subject in binding.targets(LinkType.BINDS)
        if subject.kind == refs.ACCOUNT
    ]
