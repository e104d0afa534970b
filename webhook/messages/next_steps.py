"""What to do, and in which order, so that a refused delete goes through."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from webhook.formatting.commands import (
    delete_commands,
    finalizer_removal,
    kubectl,
    kubectl_for_all,
    pruneguard_command,
    unquoted,
)
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.graph.kept_volumes import KeptState, KeptVolume
from webhook.graph.node import Flag, Node
from webhook.graph.refs import POD, Ref, is_kubernetes_kind
from webhook.messages.losses import name_losses
from webhook.needs.cascade import Cascade, contents
from webhook.needs.index import Needs
from webhook.needs.losses import Loss, served_by
from webhook.needs.view import View
from webhook.planning.order import top_level_owner
from webhook.planning.proposals import Proposals, is_for_storage, replacing_owners
from webhook.policy.controllers.definitions import CONTROLLER_GONE
from webhook.policy.delays.owners_turn import OWNER_SECONDS, TAKES_APART
from webhook.policy.holds import Hold, Holds
from webhook.policy.warn_only import GUESS_SECONDS, WarnReason
from webhook.volumes.choice import kept_on
from webhook.volumes.words import how_to_free

# Objects that share one command take less room in a message, so each counts as this much of the limit.
SHARED_COMMAND_WEIGHT = 0.2
_THEN_AGAIN = "Then try again, to see what is left to do."


class NextSteps:
    """Sorts the blockers of one delete by what ends their holds, and words that as advice.

    Most blockers are to be deleted. A webhook configuration or APIService that its workload registers again
    is deleted once that workload is stopped. An object that only carries another controller's finalizer
    stays, and loses the finalizer. No command deletes a blocker that would destroy data unasked. It deals
    with at most `limit` blockers.
    """

    def __init__(self, needs: Needs, holds: Sequence[Hold], limit: float = math.inf) -> None:
        self._needs, self._graph, self._proposals = needs, needs.view.graph, Proposals(needs)
        self._first_hold, self._limit = holds[0], limit
        self._seen: set[tuple[Ref, str]] = set()
        self._to_delete: dict[Ref, Node] = {}
        # Registrations and finalizers come back unless the workloads in `_to_stop` are stopped first.
        self._registrations: dict[Ref, Node] = {}
        self._finalized: dict[str, list[Node]] = {}  # by finalizer: the objects to remove it from
        self._to_stop: dict[Ref, Node] = {}
        self._abandoned: dict[str, list[Node]] = {}  # by finalizer: the objects whose controller has gone
        self._storage: dict[Ref, None] = {}  # claims and volumes: no command here deletes those
        self._kept: list[KeptVolume] = []  # they outlive their claims by days, unless they are freed
        self._unasked: dict[Ref, list[Loss]] = {}  # for some of `_to_delete`: what would be lost with it
        self._finalized_weight = 0.0
        self.is_complete = True  # false if there are more blockers than the limit
        self._add(holds)
        # A workload is stopped only once all else that needs it has gone.
        for workload in list(self._to_stop.values()) if self.is_complete else ():
            on_it = Holds(needs, Cascade(needs.view, workload), one_by_one=False)
            self._add(one for one in on_it if not (one.override or one.warn_reason is WarnReason.GUESSED))

    def _add(self, holds: Iterable[Hold]) -> None:
        for hold in holds:
            if not self.is_complete:
                return  # there can be a hundred thousand more, and a review has a deadline
            key = (hold.dependent.ref, hold.need.edges[0].finalizer)
            if key in self._seen or hold.need.relation.transient:
                continue
            self._seen.add(key)
            if hold.need.relation is CONTROLLER_GONE:
                self._add_finalized(hold, self._abandoned)
            elif (kept := kept_on(hold.dependent)) and kept.state in (KeptState.KEPT, KeptState.RESERVED):
                self._kept.append(kept)
            elif is_for_storage(hold) and not self._goes_by_itself(hold.dependent):
                self._storage[(self._needs.ancestry.claim_of(hold.dependent) or hold.dependent).ref] = None
            elif self._proposals.is_for_others_object(hold) and not self._goes_by_itself(hold.dependent):
                self._add_finalized(hold, self._finalized)
                self._to_stop |= {one.ref: one for one in self._graph.find([hold.need.edges[0].link.target])}
            elif registrars := self._proposals.registrars(hold.dependent):
                self._registrations[hold.dependent.ref] = hold.dependent
                self._to_stop |= {workload.ref: workload for workload in registrars}
            else:
                self._add_target(top_level_owner(self._proposals, hold))

    @cached_property
    def _asked(self) -> Cascade:
        return Cascade(self._needs.view, self._first_hold.chain[0])

    def _add_target(self, target: Node) -> None:
        # The refused delete's cascade can be huge, and most blockers hold no data.
        losses = self._proposals.losses_with(target) and self._proposals.unasked_losses(target, self._asked)
        served = [one for loss in losses for one in served_by(self._needs.view, loss.node)[-1:]]
        if served:
            self._storage |= dict.fromkeys(one.ref for one in served)
        elif target.ref in self._to_delete or len(self._to_delete) < self._limit:
            self._to_delete[target.ref] = target
            if losses and not (self._graph.records.pending(target.uid) or target.deleting):
                self._unasked[target.ref] = losses
        else:
            self.is_complete = False

    def _add_finalized(self, hold: Hold, by_finalizer: dict[str, list[Node]]) -> None:
        if self._finalized_weight >= self._limit:
            self.is_complete = False
            return
        self._finalized_weight += SHARED_COMMAND_WEIGHT if self._is_built_in(hold.dependent) else 1
        by_finalizer.setdefault(hold.need.edges[0].finalizer, []).append(hold.dependent)

    def _goes_by_itself(self, node: Node) -> bool:
        """Whether the object will go with nobody's help, and without the delete that was refused."""
        ancestry = self._needs.ancestry
        if node.ref in self._proposals.system_namespace_of and not node.deleting:
            return False
        above = [node, *(parent.node for parent in ancestry.deletion_path(node) or ())]
        if not ancestry.deferred(above[-1]):
            path = ancestry.deletion_path(node, retried_only=True)
            if path is None:
                return False
            above = [parent.node for parent in path]
        return all(one.ref != self._first_hold.chain[0].ref for one in above)

    @property
    def only_waits(self) -> bool:
        """Whether every hold ends by itself."""
        return not (self._to_stop or self._abandoned or self._storage or self._kept) and all(
            map(self._goes_by_itself, self._to_delete.values())
        )

    def steps(self) -> list[Repair]:
        """The advice, in order. Each action starts with a verb, so it can follow "If it is meant,"."""
        ancestry, system = self._needs.ancestry, self._proposals.system_namespace_of
        if data_first := list(self._data_steps()):
            has_more = len(self._unasked) < len(self._to_delete) or self._to_stop or self._abandoned
            return [*data_first, Repair(_THEN_AGAIN)] if has_more else data_first
        going = [node for node in self._to_delete.values() if self._goes_by_itself(node)]
        staying = [node for node in self._to_delete.values() if not self._goes_by_itself(node)]
        pending = [node for node in staying if self._graph.records.pending(node.uid)]
        deletable = [node for node in staying if node.ref not in system and node not in pending]
        in_git = [node for node in deletable if ancestry.recreator(node)]
        by_hand = [node for node in deletable if not ancestry.recreator(node)]
        steps = [
            Repair(f"Do not delete {node.ref} to make way: {system[node.ref]} would go.")
            for node in staying
            if node.ref in system
        ]
        if by_hand:
            # The uninstall that was refused goes on to delete the rest of its release.
            flags = ["--ignore-not-found"] if any(map(ancestry.will_be_deleted, by_hand)) else []
            commands = delete_commands(self._graph, [node.ref for node in by_hand], *flags)
            steps.append(Repair(f"Delete {self._named(by_hand)} first.", commands, destructive=True))
        if in_git:
            steps.append(Repair(f"Remove {self._named(in_git)} from Git first.", destructive=True))
        if pending:
            steps.append(Repair(f"See to the pending delete of {self._named(pending)} first."))
        if going and not staying:
            is_are = "is" if len(going) == 1 else "are"
            steps.append(Repair(f"Wait for {self._named(going)}, which {is_are} being deleted already."))
        finalized = self._finalized_that_stay()
        if finalized:
            steps.append(
                Repair(
                    f"Run the vendor's clean-up for the finalizer {listing(list(finalized))}: "
                    "it is on objects that are not the controller's own, and those should stay."
                )
            )
        # While a blocker is left that no command here deletes, its controller must not be stopped yet.
        if self._to_stop and len(by_hand) < len(self._to_delete):
            steps.append(Repair(_THEN_AGAIN))
        elif self.is_complete and (finalized or self._registrations):
            steps += self._stop_and_remove(finalized)
        steps += self._without_controller()
        return steps or [Repair("Try again once that has finished.")]

    def _data_steps(self) -> Iterator[Repair]:
        """The steps for the blockers that hold data. The rest waits, as the data may rest on any of it."""
        view, system = self._needs.view, self._proposals.system_namespace_of
        if self._kept:
            yield how_to_free(self._kept)
        if self._storage:
            claims = listing(list(self._storage), limit=4)
            yield Repair(f"Move the data of {claims} to other storage first, and delete what is left.")
        if targets := [self._to_delete[ref] for ref in self._unasked if ref not in system]:
            losses = {loss.node.ref: loss for one in targets for loss in self._unasked[one.ref]}
            cost = f"which destroys {name_losses(view, list(losses.values()))}"
            by_hand = [one for one in targets if not self._needs.ancestry.recreator(one)]
            if by_hand:
                yield Repair(
                    f"Tear down {self._named(targets)} first, {cost}. This shows the loss, and asks.",
                    tuple(
                        pruneguard_command(view.graph, "teardown", one.ref, view.own_namespace)
                        for one in by_hand
                    ),
                    destructive=True,
                )
            else:
                yield Repair(f"Remove {self._named(targets)} from Git first, {cost}.", destructive=True)

    def _without_controller(self) -> Iterator[Repair]:
        """The steps for objects whose controller has gone. Deleting one would only leave it terminating."""
        if self._abandoned:
            yield Repair(
                "Install the controller again first. If it still runs somewhere, delete its objects."
            )
            removals = (one for pair in self._abandoned.items() for one in self._removal_commands(*pair))
            yield Repair("Or remove the finalizer. Its clean-up will not run.", tuple(removals), True)

    def notes(self) -> list[str]:
        """Sentences on what else the steps delete, and on what may keep them from working, as a pause can."""
        notes = []
        for ref, node in self._to_delete.items():
            if Flag.PAUSED in node.flags:
                notes.append(f"{ref} is paused, and cannot finish until it is resumed.")
            notes += [owner_note(owner) for owner in replacing_owners(self._needs, node)]
            is_advised = node.inventories and not (ref in self._unasked or self._goes_by_itself(node))
            if is_advised and (deployed := sorted(one.ref for one in contents(self._needs.view, node))):
                notes.append(f"Deleting {ref} also deletes {listing(deployed, limit=2)}.")
        if self._first_hold.need.is_conventional:
            seconds = OWNER_SECONDS if self._first_hold.need.relation is TAKES_APART else GUESS_SECONDS
            notes.append(f"That need is a guess, so the hold ends {seconds // 60} minutes into the deletion.")
        return list(dict.fromkeys(notes))

    def _named(self, nodes: list[Node]) -> str:
        """The objects in words. A lone blocker, which the message has named already, is "the Cluster"."""
        if len(self._to_delete) == 1 and nodes[0].ref == self._first_hold.dependent.ref:
            return f"the {nodes[0].ref.short_kind}"
        return listing([node.ref for node in nodes], limit=4)

    def _finalized_that_stay(self) -> dict[str, list[Node]]:
        """By finalizer, the objects that keep it because no step deletes them."""
        return {
            finalizer: kept
            for finalizer, nodes in self._finalized.items()
            if (kept := [node for node in nodes if not self._goes_with_a_step(node)])
        }

    def _stop_and_remove(self, finalized: dict[str, list[Node]]) -> Iterator[Repair]:
        """The last steps: stop the workloads, then remove the registrations and the finalizers."""
        yield self._stop_step("If there is none, stop" if finalized else "Stop")
        if self._registrations:
            commands = delete_commands(self._graph, list(self._registrations))
            yield Repair("Then delete the registration.", commands, destructive=True)
        if finalized:
            removals = (one for pair in finalized.items() for one in self._removal_commands(*pair))
            yield Repair("Then remove the finalizer. Its own clean-up will not run.", tuple(removals), True)

    def _goes_with_a_step(self, node: Node) -> bool:
        return not self._to_delete.keys().isdisjoint(self._needs.ancestry.ancestors(node))

    def _stop_step(self, verb: str) -> Repair:
        needs, workloads = self._needs, list(self._to_stop.values())
        action = f"{verb} {listing([one.ref for one in workloads])}, which would undo the next step."
        commands: list[str] = []
        for workload in workloads:
            if recreator := needs.ancestry.recreator(workload):
                action += f" Do that in Git, as {recreator.ref} would start it again."
            elif owners := replacing_owners(needs, workload):
                action += f" Do that through {owners[0].ref}, which would start it again."
            elif self._proposals.can_scale_down(workload):
                commands += stop_commands(needs.view, workload)
        return Repair(action, tuple(commands), destructive=True)

    def _is_built_in(self, node: Node) -> bool:
        return is_kubernetes_kind(node.ref.kind) and not self._needs.edges.definition(node)

    def _removal_commands(self, finalizer: str, nodes: list[Node]) -> Iterator[str]:
        """The commands that remove a finalizer from these objects.

        Built-in kinds take a strategic merge patch that names the finalizer, so their objects can share a
        command. A custom resource needs a JSON patch of its own.
        """
        graph, built_in = self._graph, []
        for node in nodes:
            if self._is_built_in(node):
                built_in.append(node.ref)
            else:
                operations = unquoted(finalizer_removal(node, [finalizer]))
                yield kubectl(graph, "patch", node.ref, "--type=json", "-p", operations)
        metadata = unquoted({"$deleteFromPrimitiveList/finalizers": [finalizer]})
        yield from kubectl_for_all(graph, "patch", built_in, "-p", f"metadata: {metadata}")


def owner_note(owner: Node) -> str:
    return f"If its owner, {owner.ref}, puts it back, change or delete that instead."


def pods_of(view: View, workload: Node) -> list[Node]:
    return [node for ref, node in Cascade(view, workload).nodes.items() if ref.kind == POD]


def stop_commands(view: View, workload: Node) -> list[str]:
    """The commands that scale a workload to zero, and wait for its Pods, which work until they have gone."""
    is_stopped = workload.has_finished
    scale = [] if is_stopped else [kubectl(view.graph, "scale", workload.ref, "--replicas=0")]
    pods = sorted(pod.ref for pod in pods_of(view, workload))
    return [*scale, *kubectl_for_all(view.graph, "wait", pods, "--for=delete", "--timeout=5m")]
