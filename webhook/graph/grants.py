"""The rights that a ServiceAccount has, read from the graph."""

from typing import NamedTuple

from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node, RoleRules
from webhook.graph.rbac import Rule, allows
from webhook.graph.refs import ApiKind, Ref

GROUP = "Group.rbac.authorization.k8s.io"


def api_group_ref(api_group: str) -> Ref:
    """What the roles that may update something in an API group are linked to."""
    return Ref("APIGroup", "", api_group)


class Grant(NamedTuple):
    binding: Node
    role: Node | None

    @property
    def rules(self) -> tuple[Rule, ...]:
        return rules_of(self.role) if self.role else ()

    def applies_in(self, namespace: str) -> bool:
        return self.binding.ref.namespace in ("", namespace)


def rules_of(role: Node) -> tuple[Rule, ...]:
    return role.details.rules if isinstance(role.details, RoleRules) else ()


def parts_of(graph: Graph, role: Node) -> list[Node]:
    """The ClusterRoles from which an aggregated one has its rights to update custom kinds."""
    if not (isinstance(role.details, RoleRules) and role.details.aggregates):
        return []
    return [other for other in _with_like_rights(graph, role) if _collects(role, other)]


def aggregating_roles(graph: Graph, part: Node) -> list[Node]:
    return [other for other in _with_like_rights(graph, part) if _collects(other, part)]


def _with_like_rights(graph: Graph, role: Node) -> list[Node]:
    found = {
        one.ref: one
        for group in role.targets(LinkType.UPDATES)
        for one in graph.linked(LinkType.UPDATES, group)
    }
    return [found[ref] for ref in sorted(found) if ref != role.ref]


def _collects(role: Node, part: Node) -> bool:
    whole, given = role.details, part.details
    return (
        isinstance(whole, RoleRules)
        and isinstance(given, RoleRules)
        and any(selector.matches(given.labels) for selector in whole.aggregates)
    )


def grant_of(graph: Graph, binding: Node) -> Grant:
    return Grant(binding, next(iter(graph.find(binding.targets(LinkType.USES))), None))


def grants(graph: Graph, account: Ref) -> list[Grant]:
    """Through bindings that name the account, or a group that it is in."""
    groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account.namespace}")
    subjects = (account, *(Ref(GROUP, "", group) for group in groups))
    return [
        grant_of(graph, binding) for subject in subjects for binding in graph.linked(LinkType.BINDS, subject)
    ]


def rules_in(held: list[Grant], namespace: str) -> list[Rule]:
    """The rules that count in a namespace, or for cluster-scoped objects if it is empty."""
    return [rule for grant in held if grant.applies_in(namespace) for rule in grant.rules]


def may_finalize(rules: list[Rule] | tuple[Rule, ...], kind: ApiKind) -> bool:
    return any(allows(rules, verb, kind.group, kind.plural) for verb in ("update", "patch"))
