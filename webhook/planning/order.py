"""The safe order: a sequence of deletes in which no provider goes before its dependents have finished."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import NamedTuple

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.graph.node import LinkType, Node
from webhook.graph.protection import Volume
from webhook.graph.refs import NAMESPACE, Ref, namespace_ref
from webhook.needs.cascade import SET, Cascade, contents
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.needs.wholes import owning_whole
from webhook.planning.proposals import Proposals, is_for_storage
from webhook.policy.delays.unordered import delays_within
from webhook.policy.holds import Hold, Holds


class Step(NamedTuple):
    """One delete in the safe order: delete `node`, then wait until it and `dependents` have gone."""

    node: Node
    dependents: tuple[Node, ...]  # the dependents that this step removes; `node` may be one of them
    outside: bool  # the root's cascade does not take `node`, so the user did not ask for this delete
    stop: tuple[Node, ...] = ()  # workloads to scale to zero first, as they would put the object back


class Order(NamedTuple):
    """A safe order: its steps, in rounds, and the holds that no step ends."""

    rounds: list[list[Step]]  # the steps of one round may run together; the last round is the root alone
    left_out: list[Hold]  # a plan may not delete these holds' dependents, so the user has to deal with them


def top_level_owner(
    proposals: Proposals, hold: Hold, within: Cascade | None = None, never: Iterable[Ref] = ()
) -> Node:
    """The object to delete so that a hold's dependent goes properly.

    For a Machine that is its Cluster, and for a member of a release it is the App that installs the release.
    The search climbs from the dependent through its cascade parents. Inside the cascade `within`, it ends at
    the highest object that would not take the provider before the dependent has gone. An object in `never` is
    returned only if it is the dependent itself.
    """
    view, ancestry = proposals.needs.view, proposals.needs.ancestry
    for_others_object = proposals.is_for_others_object(hold)
    # Only a part, or what a whole owns, leads to the whole. Any object can carry a Cluster's label, and that
    # is no reason to delete the Cluster.
    whole = next(iter(hold.dependent.targets(LinkType.PART_OF)), None) or owning_whole(view, hold.dependent)
    goes_alone = for_others_object or hold.need.relation.yields_to_whole
    target = (view.get(whole) if whole and not goes_alone else None) or hold.dependent
    target = ancestry.claim_of(target) or target
    above_provider = ancestry.ancestors(hold.provider)
    ruled_out = {hold.chain[0].ref, hold.provider.ref, *proposals.system_namespace_of, *never}
    if target.ref in ruled_out:
        return hold.dependent
    # Never climb to what takes the provider's Namespace: that deletes the provider at once, whoever owns it.
    if namespace := view.get(namespace_ref(hold.provider.ref.namespace)):
        ruled_out |= ancestry.ancestors(namespace).keys()
    # The root's uninstall is the last step, so what its pre-delete hooks need must not go in an earlier one.
    if within is not None:
        ruled_out |= deployer_for(within.root.ref).hook_needs(view.graph, within.root)

    def fits(parent: Node) -> bool:
        # A parent that also takes the provider is ruled out. The exception is a target that takes the
        # provider itself, as a Cluster takes its kubeconfig: its controller sees to the order.
        after_dependent = target.ref in above_provider and parent.ref.kind != NAMESPACE
        return parent.ref not in ruled_out and (parent.ref not in above_provider or after_dependent)

    while True:
        ruled_out.add(target.ref)
        may_be_outside = not for_others_object and (within is None or target.ref not in within)
        choices = []
        for parent, is_owner in ancestry.cascade_parents(target):
            if not is_api_object(parent.ref):
                # A Helm release is no API object, so climb past it to the HelmRelease or App that installs
                # it. The release record has to list the target, since annotations can be forged.
                if deployer_for(parent.ref).confirms(view.graph, parent, target):
                    choices += [installer for installer, _ in ancestry.cascade_parents(parent)]
            elif (within is not None and parent.ref in within) or (
                is_owner and may_be_outside and proposals.can_go_in_place_of(parent, target, hold)
            ):
                choices.append(parent)
        allowed = (one for one in choices if may_be_outside or (within is not None and one.ref in within))
        next_up = next(filter(fits, allowed), None)
        if next_up is None:
            return target
        target = next_up


def safe_order(view: View, root: Node) -> Order:
    """The order in which to delete a root, and before it whatever would block that.

    The order is safe with no webhook in place, so it also covers what the webhook would hold one by one.
    """
    proposals, root_cascade = Proposals(Needs(view)), Cascade(view, root)
    # Two sets grow with each search. `too_wide` has the objects that a step may not delete in place of a
    # dependent. `needed_by_root` has those that get no step, because they cannot go before the root.
    too_wide, needed_by_root = {root.ref}, set[Ref]()
    while True:
        steps, before, left_out = _find_steps(proposals, root_cascade, too_wide, needed_by_root)
        rounds = _rounds(root.ref, before)
        after_root = {ref for ref in steps if root.ref in before[ref]}
        circular = after_root | {ref for refs in map(set, rounds) for ref in refs if before[ref] & refs}
        # A step that deletes more than its dependent, such as that one's owner, may end up in a cycle of
        # steps that wait for each other. Deleting only the dependent might avoid the cycle, so rule such
        # steps out and search again.
        if wide := {ref for ref in circular - too_wide if steps[ref].dependents != (steps[ref].node,)}:
            too_wide |= wide
        elif after_root:
            needed_by_root |= after_root  # they are in a cycle with the root, so they cannot go before it
        else:
            ordered = [[steps[ref] for ref in refs] for refs in rounds]
            if root.ref.kind == SET:  # the root only stands for several deletes, which form the last round
                members = (node for node in contents(view, root) if node.ref not in steps)
                ordered[-1] = [Step(node, (), outside=False) for node in members]
            return Order([round_ for round_ in ordered if round_], left_out)


def _find_steps(
    proposals: Proposals, root_cascade: Cascade, too_wide: set[Ref], skipped: set[Ref]
) -> tuple[dict[Ref, Step], dict[Ref, set[Ref]], list[Hold]]:
    """The steps; for each, the steps that must come before it; and the holds that no step may end."""
    view, root = proposals.needs.view, root_cascade.root
    nodes = {root.ref: root}
    awaited: dict[Ref, dict[Ref, Node]] = {root.ref: {}}
    before: dict[Ref, set[Ref]] = {}
    users: dict[Ref, set[Ref]] = {}  # for each provider, the steps that end the needs for it
    left_out = []
    queue = [root]
    for node in queue:
        cascade = root_cascade if node is root else Cascade(view, node)
        before[node.ref] = set()
        holds = Holds(proposals.needs, cascade, one_by_one=False)
        for hold in chain(holds, delays_within(proposals.needs, cascade)):
            if hold.override or hold.need.relation.transient:
                continue
            target = top_level_owner(proposals, hold, root_cascade, too_wide)
            if target.ref == root.ref and root.ref not in cascade and hold.blocks:
                before[node.ref].add(root.ref)
            if target.ref in (node.ref, root.ref) or target.ref in skipped:
                continue
            # A need that only warns, such as one guessed from RBAC, can change the order of deletes.
            # It never adds one.
            if hold.warn_reason and target.ref not in root_cascade:
                continue
            if not _can_be_step(proposals, hold, target, root_cascade):
                left_out.append(hold)
                continue
            if target.ref not in nodes:
                nodes[target.ref] = target
                queue.append(target)
            before[node.ref].add(target.ref)
            users.setdefault(hold.provider.ref, set()).add(target.ref)
            awaited.setdefault(target.ref, {})[hold.dependent.ref] = hold.dependent
    steps = {
        ref: Step(
            node,
            tuple(awaited[ref].values()),
            ref not in root_cascade,
            _to_stop(proposals, node, root_cascade),
        )
        for ref, node in nodes.items()
    }
    # A step that scales a workload to zero comes after the steps that remove that workload's other
    # dependents.
    for ref, step in steps.items():
        before[ref].update(
            user for workload in step.stop for user in users.get(workload.ref, ()) if not steps[user].stop
        )
    return steps, before, left_out


def _can_be_step(proposals: Proposals, hold: Hold, target: Node, root_cascade: Cascade) -> bool:
    """Whether a plan may delete `target` in order to end the hold.

    It may never take a system Namespace, or destroy data unasked. Otherwise it may delete what is going
    anyway. Any other target has to be of a kind that the held controller is responsible for, must not be a
    volume or a snapshot, and must not be recreated by a workload that keeps running.
    """
    if target.ref in proposals.system_namespace_of or proposals.unasked_losses(target, root_cascade):
        return False
    if isinstance(target.details, Volume) and target.details.is_kept:
        return False  # its disk would leak
    if target.ref in root_cascade or proposals.needs.ancestry.will_be_deleted(target):
        return True
    stays_deleted = len(_to_stop(proposals, target, root_cascade)) == len(proposals.registrars(target))
    return stays_deleted and not (proposals.is_for_others_object(hold) or is_for_storage(hold))


def _to_stop(proposals: Proposals, node: Node, root_cascade: Cascade) -> tuple[Node, ...]:
    """The workloads to scale to zero so that `node` stays deleted. Only those that the root takes anyway."""
    return tuple(
        one for one in proposals.registrars(node) if one.ref in root_cascade and proposals.can_scale_down(one)
    )


def _rounds(root: Ref, before: dict[Ref, set[Ref]]) -> list[list[Ref]]:
    """Sort the steps into rounds, with the root last. `before` has the steps that each one waits for.

    Steps that wait for each other in a cycle share a round, as the webhook would admit them together.
    """
    group_of = {ref: frozenset([ref]) for ref in before if ref != root}
    while True:
        sorter = TopologicalSorter[frozenset[Ref]]()
        for ref, group in group_of.items():
            sorter.add(group, *{group_of[other] for other in before[ref] - {root}} - {group})
        try:
            sorter.prepare()
            break
        except CycleError as error:
            joined = frozenset[Ref]().union(*error.args[1])
            group_of |= dict.fromkeys(joined, joined)
    rounds = []
    while ready := sorter.get_ready():
        rounds.append(sorted(ref for group in ready for ref in group))
        sorter.done(*ready)
    return [*rounds, [root]]
