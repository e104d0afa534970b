"""Which bindings and roles a Kustomization or a HelmRelease needs, through the account that it impersonates.

Flux prunes bindings before accounts. If only the account were held, it would be left without rights, and Flux
would fail for ever.
"""

from collections.abc import Iterator

from webhook.deployers.lookup import deployer_for, is_api_object, is_pruned, stored_kind
from webhook.graph.grants import Grant, rules_in
from webhook.graph.graph import Graph
from webhook.graph.node import Node, Until
from webhook.graph.rbac import allows
from webhook.graph.refs import ACCOUNT, NAMESPACE, Ref, namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Need, Needs


def is_impersonation(need: Need) -> bool:
    """Whether the need is a root's, for the account under which its contents are deleted."""
    return need.relation.until is Until.INVENTORY_GONE and need.edges[0].link.target.kind == ACCOUNT


def installs_elsewhere(needs: Needs, node: Node) -> bool:
    """Whether this is a HelmRelease whose hooks run in another Namespace, so that its own may terminate."""
    target = node.installation.namespace if node.installation else node.ref.namespace
    namespace = needs.view.get(namespace_ref(target))
    return target != node.ref.namespace and namespace is not None and not namespace.deleting


def grant_must_stay(needs: Needs, need: Need, root: Node, user: str) -> bool:
    """Whether a binding or a role is held outside a teardown: it is pruned, or the dependent is going."""
    return is_impersonation(need) and (
        _is_going(needs, need.dependent) or is_pruned(needs.view.graph, root, user)
    )


def can_prune_without(needs: Needs, cascade: Cascade, need: Need, grant: Grant, others: list[Grant]) -> bool:
    """Whether the `others` let the dependent delete everything that `grant` lets it delete.

    If so, `grant` is not held. That lets a commit narrow a tenant's rights. Nor is a binding held that goes
    with its Namespace, while the dependent stays.
    """
    graph, home = needs.view.graph, grant.binding.ref.namespace
    goes_with_home = namespace_ref(home) in cascade or needs.is_terminating(home)
    if goes_with_home and not _is_going(needs, need.dependent):
        return True
    for ref in set(deleted_by(graph, need.dependent)):
        kind, namespace = graph.kinds.get(ref.kind), ref.name if ref.kind == NAMESPACE else ref.namespace
        if kind and grant.applies_in(namespace):
            needs.view.budget.spend(1)
            left = rules_in(others, namespace)
            requests = ((verb, kind.group, kind.plural, ref.name) for verb in ("get", "delete"))
            if any(allows(grant.rules, *one) and not allows(left, *one) for one in requests):
                return False
    return True


def deleted_by(graph: Graph, root: Node) -> Iterator[Ref]:
    """The API objects that a root's deployer deletes. For a Helm release, its Secrets are among them."""
    for ref in deployer_for(root.ref).listed(graph, root):
        if is_api_object(ref):
            yield ref
        elif release := graph.get(ref):
            yield Ref(stored_kind(ref), ref.namespace, "")
            yield from (node.ref for node in deployer_for(ref).contents(graph, release))


def _is_going(needs: Needs, node: Node) -> bool:
    return needs.ancestry.will_be_deleted(node) or needs.view.graph.records.pending(node.uid) is not None
