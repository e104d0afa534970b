"""Which workload removes a finalizer: as declared by a profile, as observed, or as guessed from RBAC."""

from functools import cached_property
from typing import NamedTuple

from webhook.graph.grants import Grant, api_group_ref, grants, may_finalize, rules_in
from webhook.graph.node import LinkType, Node, RoleRules
from webhook.graph.rbac import Rule
from webhook.graph.records import Observation
from webhook.graph.refs import WORKLOADS, ApiKind, Ref, namespace_ref
from webhook.needs.view import View
from webhook.profiles.catalog import controller_ref, program_ref

Finalizer = tuple[str, str]  # a kind, and the finalizer's name


class Controllers(NamedTuple):
    """Any one of them is enough."""

    workloads: tuple[Node, ...]
    guessed: bool


def is_kubernetes_own(finalizer: str) -> bool:
    domain = finalizer.partition("/")[0]
    return finalizer in ("orphan", "foregroundDeletion", "kubernetes") or f".{domain}".endswith(
        (".kubernetes.io", ".apiextensions.k8s.io")
    )


class Finalizers:
    def __init__(self, view: View) -> None:
        self._view = view
        self._controllers: dict[tuple[str, str, str], Controllers] = {}
        self._known: dict[Finalizer, list[Node]] = {}
        self._guessed: dict[str, list[Node]] = {}
        self._grants: dict[Ref, list[Grant]] = {}

    def grants_of(self, workload: Node) -> list[Grant]:
        account = workload.targets(LinkType.RUNS_AS)[0]
        if account not in self._grants:
            self._grants[account] = grants(self._view.graph, account)
        return self._grants[account]

    def controllers(self, node: Node, finalizer: str) -> Controllers:
        key = (node.ref.kind, finalizer, node.ref.namespace)
        if key not in self._controllers:
            self._controllers[key] = self._find(*key)
        found = self._controllers[key]
        if len(found.workloads) < 2:
            return found
        # Two releases of one operator may each watch only what is theirs, which RBAC does not show.
        release = self._release_around(node)
        own = tuple(one for one in found.workloads if release and self._release_around(one) == release)
        return found._replace(workloads=own) if own else found

    def _release_around(self, node: Node) -> Ref | None:
        home = self._view.get(namespace_ref(node.ref.namespace))
        return node.release or (home.release if home else None)

    def _find(self, kind_name: str, finalizer: str, namespace: str) -> Controllers:
        kind = self._view.graph.kinds.get(kind_name)
        if kind is None or is_kubernetes_own(finalizer):
            return Controllers((), False)
        known = self._known_workloads((kind_name, finalizer))
        workloads = known or self._guessed_workloads(kind_name)
        able = [one for one in workloads if may_finalize(rules_in(self.grants_of(one), namespace), kind)]
        # One whose rights lie in other namespaces serves those. One with none may have lost them, or get
        # them from another authorizer.
        unproven = [one for one in known if not any(may_finalize(g.rules, kind) for g in self.grants_of(one))]
        return Controllers(tuple(able or unproven), not known)

    def _known_workloads(self, key: Finalizer) -> list[Node]:
        if key in self._known:
            return self._known[key]
        view = self._view
        found = [
            workload
            for rule in view.catalog.controllers_for(*key)
            for workload in view.linked(LinkType.CONTROLS, controller_ref(rule.name))
        ]
        observation = view.graph.records.get(Observation, Observation.key_for(*key))
        for seen in observation.controllers if observation else ():
            found += view.find([seen.workload])
            # An operator that is renamed or moved does not add its finalizers again.
            found += [
                workload
                for workload in view.linked(LinkType.CONTROLS, program_ref(seen.program))
                if self._names_kind(workload, key[0])
            ]
        self._known[key] = list({workload.ref: workload for workload in found}.values())
        return self._known[key]

    def _names_kind(self, workload: Node, kind_name: str) -> bool:
        kind = self._view.graph.kinds.get(kind_name)
        return kind is not None and any(_names(grant.rules, kind) for grant in self.grants_of(workload))

    def _guessed_workloads(self, kind_name: str) -> list[Node]:
        """Only for custom kinds: too many accounts may update Kubernetes' own for a guess to be of use."""
        if kind_name not in self._guessed:
            view, kind = self._view, self._view.graph.kinds.get(kind_name)
            roles = view.linked(LinkType.UPDATES, api_group_ref(kind.group)) if kind else []
            accounts = {
                account
                for role in roles
                if kind and isinstance(role.details, RoleRules) and _names(role.details.rules, kind)
                for binding in view.linked(LinkType.USES, role.ref)
                for account in binding.targets(LinkType.BINDS)
            }
            users = {user for account in accounts for user in view.graph.referrers.get(account)}
            self._guessed[kind_name] = view.find(sorted(user for user in users if user.kind in WORKLOADS))
        return self._guessed[kind_name]

    @cached_property
    def by_workload(self) -> dict[Ref, list[Finalizer]]:
        """For each workload, the finalizers in use that it may be a controller of, in some namespace."""
        found: dict[Ref, list[Finalizer]] = {}
        for key in tuple(self._view.graph.finalized.entries):
            if not is_kubernetes_own(key[1]):
                for workload in self._known_workloads(key) or self._guessed_workloads(key[0]):
                    found.setdefault(workload.ref, []).append(key)
        return found


def _names(rules: tuple[Rule, ...], kind: ApiKind) -> bool:
    """Whether a rule that names the kind's group, and is no wildcard, allows an update."""
    return may_finalize([rule for rule in rules if kind.group in rule.groups], kind)
