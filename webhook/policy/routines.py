"""Routine deletes: the losses that are some program's daily work, as when a backup tool rotates snapshots."""

from fnmatch import fnmatchcase

from webhook.deployers.lookup import deployer_for, roots_of
from webhook.graph.grants import USER_FACING, grants
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.needs.losses import label_of, storage_partner
from webhook.needs.view import View
from webhook.policy.overrides import Override
from webhook.profiles.core import account_named
from webhook.profiles.schema import RoutineRule


def routine_delete(view: View, user: str, root: Node, lost: Node) -> Override | None:
    """Set if a profile says that this sender deletes such objects as a matter of routine.

    Never for an object that a deployer has applied, that is itself labelled for protection, or that goes
    with a `root` such as its Namespace.
    """
    graph, account = view.graph, account_named(user)
    if account is None or root.ref.kind in view.catalog.root_kinds:
        return None
    rules = (rule for rule in view.catalog.routines if lost.ref.kind in rule.kind)
    rule = next((rule for rule in rules if _selects(graph, rule, account, lost.ref.namespace)), None)
    if rule is None or _is_deployed(graph, lost):
        return None
    partner = storage_partner(lost)
    if label_of(lost) or (partner and label_of(view.get(partner))):
        return None
    return Override(account, rule.reason, annotation="")


def _selects(graph: Graph, rule: RoutineRule, account: Ref, namespace: str) -> bool:
    """A right counts only if a role names its API group, so that cluster-admin makes nobody an operator."""
    return any(fnmatchcase(account.path, pattern) for pattern in rule.accounts) or any(
        right.group in given.groups and given.allows(right.verb, right.group, right.resource)
        for grant in grants(graph, account)
        if grant.applies_in(namespace) and grant.role and grant.role.ref not in USER_FACING
        for given in grant.rules
        for right in rule.granted
    )


def _is_deployed(graph: Graph, node: Node) -> bool:
    # While a prune is pending, its entry is out of the inventory.
    return bool(node.ref in graph.listed_by.entries or graph.records.pending(node.uid)) or any(
        deployer_for(root.ref).deletes(graph, root, node) for root in roots_of(graph, node)
    )
