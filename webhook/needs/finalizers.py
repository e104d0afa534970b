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
    """The workloads that remove a finalizer from an object. Any one of them is enough."""

    workloads: tuple[Node, ...]
    guessed: bool  # no profile or observation names them, only their RBAC


def is_kubernetes_own(finalizer: str) -> bool:
    """Whether Kubernetes' own controllers remove the finalizer, so that it needs no workload."""
    domain = finalizer.partition("/")[0]
    return finalizer in ("orphan", "foregroundDeletion", "kubernetes") or f".{domain}".endswith(
        (".kubernetes.io", ".apiextensions.k8s.io")
    )


class Finalizers:
    """Finds the controllers of finalizers. It caches its answers, so it serves only one view."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._controllers: dict[tuple[str, str, str], Controllers] = {}
        self._known: dict[Finalizer, list[Node]] = {}
        self._guessed: dict[str, list[Node]] = {}
        self._grants: dict[Ref, list[Grant]] = {}

    def grants_of(self, workload: Node) -> list[Grant]:
        """The grants of the ServiceAccount that a workload runs as."""
        account = workload.targets(LinkType.RUNS_AS)[0]
        if account not in self._grants:
            self._grants[account] = grants(self._view.graph, account)
        return self._grants[account]

    def controllers(self, node: Node, finalizer: str) -> Controllers:
        """The workloads that would remove this finalizer from this object."""
        key = (node.ref.kind, finalizer, node.ref.namespace)
        if key not in self._controllers:
            self._controllers[key] = self._find(*key)
        found = self._controllers[key]
        if len(found.workloads) < 2:
            return found
        # Two releases of one operator may each watch only their own objects, which RBAC does not show.
        # So a controller from the same release as the object is preferred.
        release = self._release_of(node)
        own = tuple(one for one in found.workloads if release and self._release_of(one) == release)
        return found._replace(workloads=own) if own else found

    def _release_of(self, node: Node) -> Ref | None:
        """The object's Helm release, or else the release that created its Namespace."""
        namespace = self._view.get(namespace_ref(node.ref.namespace))
        return node.release or (namespace.release if namespace else None)

    def _find(self, kind_name: str, finalizer: str, namespace: str) -> Controllers:
        kind = self._view.graph.kinds.get(kind_name)
        if kind is None or is_kubernetes_own(finalizer):
            return Controllers((), False)
        known = self._known_workloads((kind_name, finalizer))
        workloads = known or self._guessed_workloads(kind_name)
        able = [one for one in workloads if may_finalize(rules_in(self.grants_of(one), namespace), kind)]
        # A known controller whose rights cover only other namespaces works there, and does not count here.
        # One with no such rights anywhere does count: it may have lost them, or use another authorizer.
        unproven = [one for one in known if not any(may_finalize(g.rules, kind) for g in self.grants_of(one))]
        return Controllers(tuple(able or unproven), not known)

    def _known_workloads(self, key: Finalizer) -> list[Node]:
        """The controllers that a profile declares, or that were seen to add the finalizer."""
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
            # A renamed or moved operator does not add its finalizers again, so it is found by its program.
            found += [
                workload
                for workload in view.linked(LinkType.CONTROLS, program_ref(seen.program))
                if self._has_explicit_right(workload, key[0])
            ]
        self._known[key] = list({workload.ref: workload for workload in found}.values())
        return self._known[key]

    def _has_explicit_right(self, workload: Node, kind_name: str) -> bool:
        kind = self._view.graph.kinds.get(kind_name)
        return kind is not None and any(
            _allows_explicitly(grant.rules, kind) for grant in self.grants_of(workload)
        )

    def _guessed_workloads(self, kind_name: str) -> list[Node]:
        """The workloads whose RBAC names the kind's API group, and lets them update the kind.

        It finds none for a built-in kind: so many accounts may update those that a guess is of no use.
        """
        if kind_name not in self._guessed:
            view, kind = self._view, self._view.graph.kinds.get(kind_name)
            roles = view.linked(LinkType.UPDATES, api_group_ref(kind.group)) if kind else []
            accounts = {
                account
                for role in roles
                if kind
                and isinstance(role.details, RoleRules)
                and _allows_explicitly(role.details.rules, kind)
                for binding in view.linked(LinkType.USES, role.ref)
                for account in binding.targets(LinkType.BINDS)
            }
            users = {user for account in accounts for user in view.graph.referrers.get(account)}
            self._guessed[kind_name] = view.find(sorted(user for user in users if user.kind in WORKLOADS))
        return self._guessed[kind_name]

    @cached_property
    def by_workload(self) -> dict[Ref, list[Finalizer]]:
        """For each workload, the finalizers now in use that it may have to remove, in any namespace."""
        found: dict[Ref, list[Finalizer]] = {}
        for key in tuple(self._view.graph.finalized.entries):
            if not is_kubernetes_own(key[1]):
                for workload in self._known_workloads(key) or self._guessed_workloads(key[0]):
                    found.setdefault(workload.ref, []).append(key)
        return found


def _allows_explicitly(rules: tuple[Rule, ...], kind: ApiKind) -> bool:
    """Whether a rule allows an update of the kind and names its API group. A wildcard does not count."""
    return may_finalize([rule for rule in rules if kind.group in rule.groups], kind)
