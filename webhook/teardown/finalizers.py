"""Which workload removes a finalizer: as declared by a profile, as observed, or as guessed from RBAC."""

from functools import cached_property
from typing import NamedTuple

from webhook.graph.grants import Grant, grants, may_finalize, rules_in
from webhook.graph.node import Node, Tie
from webhook.graph.records import Observation
from webhook.graph.refs import WORKLOADS, ApiKind, Ref, namespace_ref
from webhook.profiles.catalog import controller_ref, program_ref
from webhook.teardown.view import View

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


def is_custom(kind: ApiKind) -> bool:
    return "." in kind.group


class Finalizers:
    def __init__(self, view: View) -> None:
        self._view = view
        self._controllers: dict[tuple[str, str, str], Controllers] = {}
        self._known: dict[Finalizer, list[Node]] = {}
        self._grants: dict[Ref, list[Grant]] = {}

    def grants_of(self, workload: Node) -> list[Grant]:
        account = workload.targets(Tie.RUNS_AS)[0]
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
        workloads = known or self._guessed.get(kind_name, [])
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
            for workload in view.linked(Tie.CONTROLS, controller_ref(rule.name))
        ]
        observation = view.graph.records.get(Observation, " ".join(key))
        for seen in observation.controllers if observation else ():
            found += view.find([seen.workload])
            # An operator that is renamed or moved does not add its finalizers again.
            found += [
                workload
                for workload in view.linked(Tie.CONTROLS, program_ref(seen.program))
                if key[0] in self._kinds_named_by(workload)
            ]
        self._known[key] = list({workload.ref: workload for workload in found}.values())
        return self._known[key]

    @cached_property
    def _in_use(self) -> list[Finalizer]:
        return [key for key in tuple(self._view.graph.finalized.entries) if not is_kubernetes_own(key[1])]

    @cached_property
    def _finalized_kinds(self) -> dict[str, list[ApiKind]]:
        """By API group."""
        kinds = self._view.graph.kinds
        groups: dict[str, list[ApiKind]] = {}
        for name in {name for name, _ in self._in_use}:
            if kind := kinds.get(name):
                groups.setdefault(kind.group, []).append(kind)
        return groups

    def _kinds_named_by(self, workload: Node) -> set[str]:
        """The finalized kinds that its account may update, by a rule that names their group."""
        return {
            kind.kind
            for grant in self.grants_of(workload)
            for rule in grant.rules
            for group in rule.groups
            for kind in self._finalized_kinds.get(group, ())
            if may_finalize((rule,), kind)
        }

    @cached_property
    def _guessed(self) -> dict[str, list[Node]]:
        """By kind. Too many accounts may update Kubernetes' own kinds for a guess to be of use."""
        view = self._view
        found: dict[str, list[Node]] = {}
        for kind in sorted(WORKLOADS):
            for workload in view.present(view.graph.of_kind(kind)):
                for name in self._guesses_for(workload):
                    found.setdefault(name, []).append(workload)
        return found

    def _guesses_for(self, workload: Node) -> set[str]:
        graph = self._view.graph
        if not graph.has_links(Tie.BINDS, workload.targets(Tie.RUNS_AS)[0]):
            return set()
        return {name for name in self._kinds_named_by(workload) if is_custom(graph.kinds[name])}

    @cached_property
    def _by_workload(self) -> tuple[dict[Ref, list[Finalizer]], list[Finalizer]]:
        """The finalizers that each known controller serves, and those that have no known controller."""
        served: dict[Ref, list[Finalizer]] = {}
        unknown = []
        for key in self._in_use:
            workloads = self._known_workloads(key)
            for workload in workloads:
                served.setdefault(workload.ref, []).append(key)
            if not workloads:
                unknown.append(key)
        return served, unknown

    def served_by(self, workload: Node) -> list[Finalizer]:
        """Those that the workload may be a controller of, in some namespace."""
        served, unknown = self._by_workload
        guesses = self._guesses_for(workload) if unknown else ()
        return served.get(workload.ref, []) + [key for key in unknown if key[0] in guesses]
