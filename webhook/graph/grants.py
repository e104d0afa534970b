"""The rights that a ServiceAccount has, read from the graph."""

from typing import NamedTuple

from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node, RoleRules
from webhook.graph.rbac import Rule, allows
from webhook.graph.records import Identity
from webhook.graph.refs import CLUSTER_ROLE, ApiKind, Ref

# The kind in the `Ref` of an RBAC group, such as `system:serviceaccounts`. No such object exists.
GROUP = "Group.rbac.authorization.k8s.io"
# Kubernetes' roles for people and pipelines. Operators add rights on their own kinds to them.
USER_FACING = (Ref(CLUSTER_ROLE, "", "admin"), Ref(CLUSTER_ROLE, "", "edit"))


def update_targets(rule: Rule) -> set[Ref]:
    """The targets of a role's `UPDATES` links for one of its rules, by which roles are found in the graph.

    They are made-up refs, each of which stands for a whole API group. For a group with no dot in its name,
    such as `apps`, a ref stands for a single resource instead, because nearly every controller may update
    something there.
    """
    return {
        Ref("APIGroup", "", group if "." in group or group == "*" else f"{group}/{resource}")
        for group in (rule.groups if rule.updates and not rule.names else ())
        for resource in rule.resources
        if "/" not in resource
    }


class Grant(NamedTuple):
    """A RoleBinding or ClusterRoleBinding with its role, which is None if that does not exist."""

    binding: Node
    role: Node | None

    @property
    def rules(self) -> tuple[Rule, ...]:
        return rules_of(self.role) if self.role else ()

    def applies_in(self, namespace: str) -> bool:
        """Whether the rules count in a namespace. Those of a ClusterRoleBinding count everywhere."""
        return self.binding.ref.namespace in ("", namespace)


def rules_of(role: Node) -> tuple[Rule, ...]:
    return role.details.rules if isinstance(role.details, RoleRules) else ()


def aggregated_roles(graph: Graph, role: Node) -> list[Node]:
    """The ClusterRoles from which `role` gets, by its `aggregationRule`, rights to update custom kinds."""
    if not (isinstance(role.details, RoleRules) and role.details.aggregates):
        return []
    return [other for other in _roles_updating_same_groups(graph, role) if _aggregates(role, other)]


def aggregating_roles(graph: Graph, role: Node) -> list[Node]:
    """The ClusterRoles whose `aggregationRule` selects `role`. This is the reverse of `aggregated_roles`."""
    return [other for other in _roles_updating_same_groups(graph, role) if _aggregates(other, role)]


def _roles_updating_same_groups(graph: Graph, role: Node) -> list[Node]:
    """Aggregation copies rules, so only these other roles can aggregate `role`, or be aggregated by it."""
    found = {
        one.ref: one
        for group in role.targets(LinkType.UPDATES)
        if "." in group.name
        for one in graph.linked(LinkType.UPDATES, group)
    }
    return [found[ref] for ref in sorted(found) if ref != role.ref]


def _aggregates(role: Node, other: Node) -> bool:
    selecting, selected = role.details, other.details
    return (
        isinstance(selecting, RoleRules)
        and isinstance(selected, RoleRules)
        and any(selector.matches(selected.labels) for selector in selecting.aggregates)
    )


def grant_of(graph: Graph, binding: Node) -> Grant:
    return Grant(binding, next(iter(graph.find(binding.targets(LinkType.USES))), None))


def grants(graph: Graph, account: Ref) -> list[Grant]:
    """A ServiceAccount's grants, from the bindings that name it or a group that it is in."""
    subjects = (account, *(Ref(GROUP, "", group) for group in identity_of(account).groups))
    return [
        grant_of(graph, binding) for subject in subjects for binding in graph.linked(LinkType.BINDS, subject)
    ]


def rules_in(account_grants: list[Grant], namespace: str) -> list[Rule]:
    """The rules that count in a namespace, or for cluster-scoped objects if it is empty."""
    return [rule for grant in account_grants if grant.applies_in(namespace) for rule in grant.rules]


def may_finalize(rules: list[Rule] | tuple[Rule, ...], kind: ApiKind) -> bool:
    """Whether the rules allow removing a finalizer from an object of that kind: update or patch."""
    return any(allows(rules, verb, kind.group, kind.plural) for verb in ("update", "patch"))


def identity_of(account: Ref) -> Identity:
    """The user name and groups that the API server gives a ServiceAccount."""
    groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account.namespace}")
    return Identity(f"system:serviceaccount:{account.namespace}:{account.name}", groups)
