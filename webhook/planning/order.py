"""The order of deletes in which nothing is taken before its dependents have finished."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import NAMESPACE, Ref, namespace_ref
from webhook.needs.cascade import SET, Cascade, contents
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.needs.wholes import owning_whole
from webhook.planning.proposals import Proposals
from webhook.policy.holds import Hold, Holds


class Step(NamedTuple):
    """Delete the object, and wait until it and the dependents have gone."""

    node: Node
    dependents: tuple[Node, ...]
    outside: bool  # the root's cascade would have left it
    stop: tuple[Node, ...] = ()  # workloads to scale to zero first, as they would put the object back


class Order(NamedTuple):
    rounds: list[list[Step]]  # the steps of one round may run together; the last round is the root alone
    left_out: list[Hold]  # no step may end these, so the user has to


def top_level_owner(
    proposals: Proposals, hold: Hold, within: Cascade | None = None, never: Iterable[Ref] = ()
) -> Node:
    """What to delete so that the dependent goes properly: a Machine's Cluster, or the App that installs it.

    Inside the cascade `within`, that is the largest piece of it that does not take the provider too soon.
    The objects in `never` do not stand for any dependent but themselves.
    """
    view, ancestry = proposals.needs.view, proposals.needs.ancestry
    is_others = proposals.is_for_others_object(hold)
    # Anything can carry a cluster's label, and that is no reason to delete the cluster.
    whole = next(iter(hold.dependent.targets(LinkType.PART_OF)), None) or owning_whole(view, hold.dependent)
    goes_alone = is_others or hold.need.relation.yields_to_whole
    handle = (view.get(whole) if whole and not goes_alone else None) or hold.dependent
    above_provider = ancestry.ancestors(hold.provider)
    barred = {hold.chain[0].ref, hold.provider.ref, *proposals.system_namespace_of, *never}
    if handle.ref in barred:
        return hold.dependent
    # Whatever takes the provider's Namespace takes the provider at once, whoever owns that.
    if home := view.get(namespace_ref(hold.provider.ref.namespace)):
        barred |= ancestry.ancestors(home).keys()
    # The uninstall comes last, and its pre-delete hooks must still find their Namespace.
    if within is not None:
        barred |= deployer_for(within.root.ref).hook_needs(view.graph, within.root)

    def fits(parent: Node) -> bool:
        after_dependent = handle.ref in above_provider and parent.ref.kind != NAMESPACE
        return parent.ref not in barred and (parent.ref not in above_provider or after_dependent)

    while True:
        barred.add(handle.ref)
        may_be_outside = not is_others and (within is None or handle.ref not in within)
        choices = []
        for parent, is_owner in ancestry.cascade_parents(handle):
            if not is_api_object(parent.ref):
                installers = (
                    ancestry.cascade_parents(parent)
                    if deployer_for(parent.ref).confirms(view.graph, parent, handle)
                    else []
                )
                choices += [installer for installer, _ in installers]
            elif (within is not None and parent.ref in within) or (
                is_owner and may_be_outside and proposals.can_go_in_place_of(parent, handle, hold)
            ):
                choices.append(parent)
        allowed = (one for one in choices if may_be_outside or (within is not None and one.ref in within))
        further = next(filter(fits, allowed), None)
        if further is None:
            return handle
        handle = further


def safe_order(view: View, root: Node) -> Order:
    """It is safe with no webhook in place, so it also orders what the webhook would hold one by one."""
    proposals, whole = Proposals(Needs(view)), Cascade(view, root)
    too_large, needed_by_root = {root.ref}, set[Ref]()
    while True:
        steps, before, left_out = _find_steps(proposals, whole, too_large, needed_by_root)
        rounds = _rounds(root.ref, before)
        after_root = {ref for ref in steps if root.ref in before[ref]}
        circular = after_root | {ref for refs in map(set, rounds) for ref in refs if before[ref] & refs}
        # A step that takes more than its dependent can close a circle that the dependent alone is not in.
        if wide := {ref for ref in circular - too_large if steps[ref].dependents != (steps[ref].node,)}:
            too_large |= wide
        elif after_root:
            needed_by_root |= after_root  # in a circle with the root, so they cannot go before it
        else:
            ordered = [[steps[ref] for ref in refs] for refs in rounds]
            if root.ref.kind == SET:  # it is no object, so the last round is what is left of its members
                members = (node for node in contents(view, root) if node.ref not in steps)
                ordered[-1] = [Step(node, (), outside=False) for node in members]
            return Order([round_ for round_ in ordered if round_], left_out)


def _find_steps(
    proposals: Proposals, whole: Cascade, too_large: set[Ref], skipped: set[Ref]
) -> tuple[dict[Ref, Step], dict[Ref, set[Ref]], list[Hold]]:
    """The steps; for each, the steps that must come before it; and the holds that no step may end."""
    view, root = proposals.needs.view, whole.root
    nodes = {root.ref: root}
    awaited: dict[Ref, dict[Ref, Node]] = {root.ref: {}}
    before: dict[Ref, set[Ref]] = {}
    users: dict[Ref, set[Ref]] = {}  # for each provider, the steps that end the needs for it
    left_out = []
    queue = [root]
    for node in queue:
        cascade = whole if node is root else Cascade(view, node)
        before[node.ref] = set()
        for hold in Holds(proposals.needs, cascade, one_by_one=False):
            if hold.override or hold.need.relation.transient:
                continue
            handle = top_level_owner(proposals, hold, whole, too_large)
            if handle.ref == root.ref and root.ref not in cascade and hold.blocks:
                before[node.ref].add(root.ref)
            if handle.ref in (node.ref, root.ref) or handle.ref in skipped:
                continue
            # A need that only warns, such as a guess, still orders what is going anyway.
            if hold.warn_reason and handle.ref not in whole:
                continue
            if not _can_be_step(proposals, hold, handle, whole):
                left_out.append(hold)
                continue
            if handle.ref not in nodes:
                nodes[handle.ref] = handle
                queue.append(handle)
            before[node.ref].add(handle.ref)
            users.setdefault(hold.provider.ref, set()).add(handle.ref)
            awaited.setdefault(handle.ref, {})[hold.dependent.ref] = hold.dependent
    steps = {
        ref: Step(node, tuple(awaited[ref].values()), ref not in whole, _to_stop(proposals, node, whole))
        for ref, node in nodes.items()
    }
    # A workload is stopped only once all else that needs it has gone.
    for ref, step in steps.items():
        before[ref].update(
            user for workload in step.stop for user in users.get(workload.ref, ()) if not steps[user].stop
        )
    return steps, before, left_out


def _can_be_step(proposals: Proposals, hold: Hold, handle: Node, whole: Cascade) -> bool:
    if handle.ref in proposals.system_namespace_of:
        return False
    if handle.ref in whole or proposals.needs.ancestry.will_be_deleted(handle):
        return True
    stays_deleted = len(_to_stop(proposals, handle, whole)) == len(proposals.registrars(handle))
    return stays_deleted and not proposals.is_for_others_object(hold)


def _to_stop(proposals: Proposals, node: Node, whole: Cascade) -> tuple[Node, ...]:
    """Only a workload that the delete takes anyway is stopped."""
    return tuple(
        one for one in proposals.registrars(node) if one.ref in whole and proposals.can_scale_down(one)
    )


def _rounds(root: Ref, before: dict[Ref, set[Ref]]) -> list[list[Ref]]:
    """Objects that wait for each other in a circle go together, as they would with the webhook."""
    circle = {ref: frozenset([ref]) for ref in before if ref != root}
    while True:
        sorter = TopologicalSorter[frozenset[Ref]]()
        for ref, group in circle.items():
            sorter.add(group, *{circle[other] for other in before[ref] - {root}} - {group})
        try:
            sorter.prepare()
            break
        except CycleError as error:
            joined = frozenset[Ref]().union(*error.args[1])
            circle |= dict.fromkeys(joined, joined)
    rounds = []
    while ready := sorter.get_ready():
        rounds.append(sorted(ref for group in ready for ref in group))
        sorter.done(*ready)
    return [*rounds, [root]]
