"""Which workload removes a finalizer: as declared by a profile, observed, inferred, or guessed from RBAC."""

from enum import StrEnum
from typing import NamedTuple

from webhook.graph.finalizers import is_kubernetes_own
from webhook.graph.grants import Grant
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Observation
from webhook.graph.refs import WORKLOADS, ApiKind, Ref
from webhook.needs.controllers.candidates import Candidate, Candidates
from webhook.needs.controllers.inference import Inference, Sign, program_of
from webhook.needs.controllers.instances import Groups, class_of, ignores, instances_for, of_driver
from webhook.needs.view import View
from webhook.profiles.catalog import controller_ref, program_ref

Finalizer = tuple[str, str]  # a kind, and the finalizer's name


class Certainty(StrEnum):
    """How pruneguard knows a finalizer's controller. The values are public: `scan -o json` gives them."""

    DECLARED = "declared"  # a profile names it
    OBSERVED = "observed"  # it was seen to add the finalizer
    INFERRED = "inferred"  # several signs in the cluster point to it
    GUESSED = "guessed"  # it only has the right; this never refuses a delete


class Controllers(NamedTuple):
    """The workloads that remove a finalizer from an object. With several groups, it is not known which."""

    groups: Groups = ()
    certainty: Certainty = Certainty.GUESSED
    signs: frozenset[Sign] = frozenset()  # what an inference rests on

    @property
    def workloads(self) -> list[Node]:
        return [workload for group in self.groups for workload in group]


class Finalizers:
    """Finds the controllers of finalizers. It caches its answers, so it serves only one view."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.candidates = Candidates(view)
        self.inference = Inference(view, self.candidates)
        self._controllers: dict[tuple[str, str, str, str, Ref | None, Ref | None], Controllers] = {}
        self._known: dict[Finalizer, tuple[list[Node], Certainty]] = {}
        self._possible: dict[Finalizer, set[Ref]] = {}

    def grants_of(self, workload: Node) -> list[Grant]:
        """The grants of the ServiceAccount that a workload runs as."""
        return self.candidates.grants_of(workload)

    def controllers(self, node: Node, finalizer: str) -> Controllers:
        """The workloads that would remove this finalizer from this object."""
        key = (
            node.ref.kind,
            finalizer,
            node.ref.namespace,
            node.manager_of(finalizer),
            node.release,
            class_of(node),
        )
        if key not in self._controllers:
            able = self.able(node, finalizer)
            self._controllers[key] = able._replace(groups=instances_for(self._view, node, able.workloads))
        return self._controllers[key]

    def able(self, node: Node, finalizer: str) -> Controllers:
        """The controllers that may update the object, as one group with those that do not watch it."""
        kind, namespace = self._view.graph.kinds.get(node.ref.kind), node.ref.namespace
        if kind is None or is_kubernetes_own(finalizer):
            return Controllers()
        known, certainty = self._known_workloads((kind.kind, finalizer))
        rights = [(one, self.candidates.of_workload(one, kind)) for one in known]
        # A known controller whose rights cover only other namespaces works there, and does not count here.
        # One with no such rights anywhere does count: it may have lost them, or use another authorizer.
        able = [one for one, found in rights if found and found.works_in(namespace)]
        if known := able or [one for one, found in rights if not found]:
            return Controllers((tuple(known),), certainty)
        if claims := self.inference.best(kind, finalizer, node.manager_of(finalizer), namespace):
            signs = frozenset.intersection(*(one.signs for one in claims))
            return Controllers((tuple(one.candidate.workload for one in claims),), Certainty.INFERRED, signs)
        guessed = (one for one in self._guesses(kind, finalizer) if one.works_in(namespace))
        return Controllers((tuple(one.workload for one in guessed),), Certainty.GUESSED)

    def replacements(self, node: Node, finalizer: str, workload: Node) -> list[Node]:
        """The other workloads that may have taken over an object from this one, as after a rename.

        The test is looser than for a controller, because a new workload has added no finalizer yet, and may
        run another image. It is enough to run the same program. So is having every sign that the old one has,
        apart from its field manager and how it was installed.
        """
        kind, namespace = self._view.graph.kinds[node.ref.kind], node.ref.namespace
        signs = {one.candidate.workload.ref: one.signs for one in self.inference.claims(kind, finalizer, "")}
        own = signs.get(workload.ref, frozenset()) - {Sign.ORIGIN}
        found = [
            one.workload
            for one in self.candidates.of_kind(kind)
            if one.works_in(namespace)
            and (
                program_of(one.workload) == program_of(workload)
                or (one.workload.ref in signs and own <= signs[one.workload.ref])
            )
        ]
        found += self.able(node, finalizer).workloads
        found = of_driver(self._view, node, [workload, *found])
        return [one for one in found if one.ref != workload.ref and not ignores(one, namespace)]

    def _known_workloads(self, key: Finalizer) -> tuple[list[Node], Certainty]:
        """The controllers that a profile declares, or that were seen to add the finalizer."""
        if key in self._known:
            return self._known[key]
        view, kind = self._view, self._view.graph.kinds.get(key[0])
        found = [
            workload
            for rule in view.catalog.controllers_for(*key)
            for workload in view.linked(LinkType.CONTROLS, controller_ref(rule.name))
        ]
        crd = view.graph.get(kind.crd) if kind else None
        if crd and any(rule.shares_owner_with_crd for rule in view.catalog.controllers_for(*key)):
            siblings = (ref for owner in crd.owners for ref in view.graph.children.get(owner.uid))
            found += view.find(ref for ref in siblings if ref.kind in WORKLOADS)
        certainty = Certainty.DECLARED if found else Certainty.OBSERVED
        observation = view.graph.records.get(Observation, Observation.key_for(*key))
        for seen in observation.controllers if observation and kind else ():
            found += view.find([seen.workload])
            # A renamed or moved operator does not add its finalizers again, so it is found by its program.
            for workload in view.linked(LinkType.CONTROLS, program_ref(seen.program)):
                if kind and (rights := self.candidates.of_workload(workload, kind)):
                    found += [workload] if rights.names_group(kind) else []
        self._known[key] = list({workload.ref: workload for workload in found}.values()), certainty
        return self._known[key]

    def _guesses(self, kind: ApiKind, finalizer: str) -> list[Candidate]:
        """The candidates whose RBAC names the kind's API group.

        There are none for a built-in kind: so many accounts may update those that a guess is of no use.
        """
        candidates = self.inference.candidates(kind, finalizer) if self.inference.is_custom(kind) else []
        return [one for one in candidates if one.names_group(kind)]

    def in_use(self) -> list[Finalizer]:
        """The finalizers that are on some object, apart from Kubernetes' own."""
        graph = self._view.graph
        keys = tuple(graph.finalized.entries)
        return [key for key in keys if key[0] in graph.kinds and not is_kubernetes_own(key[1])]

    def removed_by(self, workload: Node) -> list[Finalizer]:
        """The finalizers now in use that a workload may have to remove, in any namespace."""
        kinds = self._view.graph.kinds
        return [
            key
            for key in self.in_use()
            if any(one.ref == workload.ref for one in self._known_workloads(key)[0])
            or (
                self.candidates.of_workload(workload, kinds[key[0]])
                and workload.ref in self._possible_controllers_of(key)
            )
        ]

    def possible_controllers(self) -> set[Ref]:
        """A superset of the workloads that have to remove a finalizer which is now in use."""
        found: set[Ref] = set()
        for key in self.in_use():
            found.update(workload.ref for workload in self._known_workloads(key)[0])
            found.update(one.workload.ref for one in self.candidates.of_kind(self._view.graph.kinds[key[0]]))
        return found

    def _possible_controllers_of(self, key: Finalizer) -> set[Ref]:
        """The workloads that could be inferred or guessed for any object that has the finalizer."""
        if key not in self._possible:
            view, (kind_name, finalizer) = self._view, key
            kind = view.graph.kinds[kind_name]
            managers = {node.manager_of(finalizer) for node in view.find(view.graph.finalized.get(key))}
            claims = (one for manager in managers for one in self.inference.claims(kind, finalizer, manager))
            candidates = (*(one.candidate for one in claims), *self._guesses(kind, finalizer))
            self._possible[key] = {one.workload.ref for one in candidates}
        return self._possible[key]
