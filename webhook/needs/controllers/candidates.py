"""The workloads that have the right to remove a finalizer, found from RBAC."""

from typing import NamedTuple

from webhook.graph.grants import Grant, grants, may_finalize, rules_of, update_targets
from webhook.graph.node import LinkType, Node
from webhook.graph.rbac import Rule
from webhook.graph.refs import WORKLOADS, ApiKind, Ref
from webhook.needs.view import View


class Candidate(NamedTuple):
    """A workload whose account may update or patch a kind."""

    workload: Node
    namespaces: frozenset[str]  # where it may; "" stands for everywhere
    rules: tuple[Rule, ...]  # all its rules that allow an update or a patch, of any kind

    def works_in(self, namespace: str) -> bool:
        return "" in self.namespaces or namespace in self.namespaces

    def names_group(self, kind: ApiKind) -> bool:
        """Whether its right comes from a rule that names the kind's API group, and not from a wildcard."""
        return may_finalize([rule for rule in self.rules if kind.group in rule.groups], kind)

    def names(self, kind: ApiKind, subresource: str = "") -> bool:
        """Whether a rule lets it write the kind, or that subresource of it, by name."""
        names = (f"{kind.plural}/{subresource}", f"*/{subresource}") if subresource else (kind.plural,)
        return any(
            kind.group in rule.groups and name in rule.resources for rule in self.rules for name in names
        )


class Candidates:
    """Looks up the rights of workloads. It caches its answers, so it serves only one view."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._grants: dict[Ref, list[Grant]] = {}
        self._writing: dict[Ref, tuple[Rule, ...]] = {}
        self._bound: dict[Ref, list[Node]] = {}
        self._by_kind: dict[str, list[Candidate]] = {}
        self._by_workload: dict[tuple[Ref, str], Candidate | None] = {}

    def grants_of(self, workload: Node) -> list[Grant]:
        """The grants of the ServiceAccount that a workload runs as."""
        account = workload.targets(LinkType.RUNS_AS)[0]
        if account not in self._grants:
            self._grants[account] = grants(self._view.graph, account)
        return self._grants[account]

    def writing_rules(self, workload: Node) -> tuple[Rule, ...]:
        """The workload's rules that allow an update or a patch. Most workloads have none."""
        if workload.ref not in self._writing:
            rules = (rule for grant in self.grants_of(workload) for rule in grant.rules if rule.updates)
            self._writing[workload.ref] = tuple(dict.fromkeys(rules))
        return self._writing[workload.ref]

    def of_workload(self, workload: Node, kind: ApiKind) -> Candidate | None:
        """The workload's rights to a kind, or None if it may update that nowhere."""
        key = (workload.ref, kind.kind)
        if key not in self._by_workload:
            rules, self._by_workload[key] = self.writing_rules(workload), None
            if may_finalize(rules, kind):
                held = (grant for grant in self.grants_of(workload) if may_finalize(grant.rules, kind))
                namespaces = frozenset(grant.binding.ref.namespace for grant in held)
                self._by_workload[key] = Candidate(workload, namespaces, rules)
        return self._by_workload[key]

    def of_kind(self, kind: ApiKind) -> list[Candidate]:
        """Every workload that may update the kind somewhere."""
        if kind.kind not in self._by_kind:
            workloads = {one.ref: one for role in self.roles_for(kind) for one in self.bound_to(role)}
            found = (self.of_workload(workloads[ref], kind) for ref in sorted(workloads))
            self._by_kind[kind.kind] = [one for one in found if one]
        return self._by_kind[kind.kind]

    def roles_for(self, kind: ApiKind) -> list[Node]:
        """The roles that allow an update or a patch of the kind."""
        targets = update_targets(Rule((kind.group, "*"), (kind.plural, "*"), ("update",)))
        roles = (role for target in targets for role in self._view.linked(LinkType.UPDATES, target))
        return [role for role in roles if may_finalize(rules_of(role), kind)]

    def bound_to(self, role: Node) -> list[Node]:
        """The workloads whose accounts are bound to a role."""
        if role.ref not in self._bound:
            view = self._view
            bindings = view.linked(LinkType.USES, role.ref)
            accounts = {account for binding in bindings for account in binding.targets(LinkType.BINDS)}
            users = (user for account in accounts for user in view.graph.referrers.get(account))
            self._bound[role.ref] = view.find(user for user in users if user.kind in WORKLOADS)
        return self._bound[role.ref]
