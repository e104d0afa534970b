"""The order of deletes in which nothing is taken before its dependents have finished."""

from typing import NamedTuple

from webhook.graph.node import Node, Tie
from webhook.graph.refs import NAMESPACE, RELEASE, Ref, namespace_ref
from webhook.teardown.cascade import Cascade
from webhook.teardown.holds import Hold, Holds
from webhook.teardown.needs import Needs
from webhook.teardown.view import View
from webhook.teardown.wholes import owning_whole


class Step(NamedTuple):
    """Delete the object, and wait until it and the dependents have gone."""

    node: Node
    dependents: tuple[Node, ...]
    outside: bool  # the root's cascade would have left it


def handle_of(needs: Needs, hold: Hold, within: Cascade | None = None) -> Node:
    """What to delete so that the dependent goes properly: a Machine's Cluster, or the App that installs it.

    Inside the cascade `within`, that is the largest piece of it that does not take the provider too soon.
    """
    view, ancestry = needs.view, needs.ancestry
    # Anything can carry a cluster's label, and that is no reason to delete the cluster.
    whole = next(iter(hold.dependent.targets(Tie.PART_OF)), None) or owning_whole(view, hold.dependent)
    handle = (view.get(whole) if whole and not hold.need.relation.yields else None) or hold.dependent
    above_provider = ancestry.ancestors(hold.provider)
    barred = {hold.chain[0].ref, hold.provider.ref}
    if handle.ref in barred:
        return hold.dependent
    # Whatever takes the provider's Namespace takes the provider at once, whoever owns that.
    if home := view.get(namespace_ref(hold.provider.ref.namespace)):
        barred |= ancestry.ancestors(home).keys()
    # The uninstall comes last, and its pre-delete hooks must still find their Namespace.
    if within is not None and (manifest := view.graph.manifests.get(within.root.ref)):
        barred |= manifest.hook_needs

    def fits(taker: Node) -> bool:
        after_dependent = handle.ref in above_provider and taker.ref.kind != NAMESPACE
        return taker.ref not in barred and (taker.ref not in above_provider or after_dependent)

    while True:
        barred.add(handle.ref)
        choices = []
        for taker, _ in ancestry.takers(handle):
            if taker.ref.kind == RELEASE:
                choices += [installer for installer, _ in ancestry.takers(taker)]
            elif within is not None and taker.ref in within:
                choices.append(taker)
        further = next(filter(fits, choices), None)
        if further is None:
            return handle
        handle = further


def safe_order(view: View, root: Node) -> list[list[Step]]:
    """Rounds of steps; those of one round may run together. The last round is the root alone.

    It is safe with no webhook in place, so it also orders what the webhook would hold one by one.
    """
    needs = Needs(view)
    whole = Cascade(view, root)
    nodes = {root.ref: root}
    awaited: dict[Ref, dict[Ref, Node]] = {root.ref: {}}
    before: dict[Ref, list[Ref]] = {}
    queue = [root]
    for node in queue:
        cascade = whole if node is root else Cascade(view, node)
        before[node.ref] = []
        for hold in Holds(needs, cascade, one_by_one=False):
            if hold.override or hold.need.relation.transient:
                continue
            handle = handle_of(needs, hold, whole)
            # A need that only warns, such as a guess, still orders what is going anyway.
            if handle.ref in (node.ref, root.ref) or (hold.leniency and handle.ref not in whole):
                continue
            if handle.ref not in nodes:
                nodes[handle.ref] = handle
                queue.append(handle)
            before[node.ref].append(handle.ref)
            awaited.setdefault(handle.ref, {})[hold.dependent.ref] = hold.dependent
    return [
        [Step(nodes[ref], tuple(awaited[ref].values()), ref not in whole) for ref in refs]
        for refs in _rounds(root.ref, before)
    ]


def _rounds(root: Ref, before: dict[Ref, list[Ref]]) -> list[list[Ref]]:
    rounds = []
    pending = set(before) - {root}
    while pending:
        # What waits in a circle goes together, as it would with the webhook.
        ready = [ref for ref in pending if pending.isdisjoint(before[ref])] or list(pending)
        rounds.append(sorted(ready))
        pending.difference_update(ready)
    return [*rounds, [root]]
