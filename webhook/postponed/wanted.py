"""The checks that compare a postponed delete with the present: is its object wanted, or fuller?"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from webhook.deployers.flux.helm_controller import may_be_helm_controller
from webhook.deployers.follow_up import Action, FollowUp
from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.formatting.text import listing
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Cancellation, Deferral
from webhook.graph.refs import Ref
from webhook.graph.syncs import APPLICATION
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.handover.adoption import without_handed_over
from webhook.policy.handover.peers import is_leaving
from webhook.postponed.claims import (
    claimants_of,
    is_terminating_or_deferred,
    release_lists,
    releases_of,
    workloads_using,
)
from webhook.postponed.record import NO_RELEASE, Postponed
from webhook.postponed.states import Result, State

# Kubernetes puts these in every namespace, and puts them back when they are deleted.
_IN_EVERY_NAMESPACE = {(refs.ACCOUNT, "default"), (refs.CONFIG_MAP, "kube-root-ca.crt")}
# Nobody deploys to this namespace. So what it holds, some controller copies into every namespace.
_UNUSED_NAMESPACE = "kube-node-lease"


@dataclass
class LateDelete:
    """A postponed delete whose object is still there, as the checks see it now."""

    view: View
    postponed: Postponed
    node: Node

    @property
    def graph(self) -> Graph:
        return self.view.graph

    @cached_property
    def follow_up(self) -> FollowUp:
        """What its deployer makes of it. Helm has forgotten a deferred delete."""
        stored = self.postponed.stored
        if isinstance(stored, Deferral):
            return FollowUp(Action.DELETE)
        return deployer_for(stored.source).follow_up(self.graph, stored, self.node)

    @property
    def is_own(self) -> bool:
        """Whether pruneguard sends it itself, so that no deployer's checks apply."""
        return self.follow_up.action is Action.DELETE

    @property
    def comes_again(self) -> bool:
        """Whether its deployer keeps sending it, whatever becomes of its record."""
        is_open = self.follow_up.action in (Action.RESEND, Action.WAIT)
        return is_open and not deployer_for(self.postponed.source).can_forget

    @property
    def spares_what_is_used(self) -> bool:
        """Whether the object stays for a workload that uses it, even if nothing would be stranded.

        Not if a deployer sends the delete. Nor for RBAC that a new chart replaces, or that was granted to
        another's account: an account keeps every binding that names it, so that would stay for good.
        """
        stored, is_rbac = self.postponed.stored, self.node.ref.kind in refs.ROLES | refs.BINDINGS
        is_replaced = not self.postponed.is_deferred or may_be_helm_controller(self.graph, stored.user)
        users = workloads_using(self.graph, self.node) if is_rbac else []
        accounts = self.graph.find(ref for one in users for ref in one.targets(LinkType.RUNS_AS))
        is_for_others = all(one.release != self.node.release for one in accounts)
        return self.is_own and not (is_rbac and (is_replaced or is_for_others))

    @cached_property
    def cascade(self) -> Cascade:
        return without_handed_over(self.needs, Cascade(self.view, self.node, orphan=self.postponed.orphan))

    @cached_property
    def needs(self) -> Needs:
        return Needs(self.view)

    @cached_property
    def baseline_uids(self) -> frozenset[str]:
        return frozenset(self.postponed.baseline.contents or ())

    def is_leaving(self, node: Node) -> bool:
        """Whether an object is going anyway, by a deletion that has begun or by a postponed delete."""
        return self.needs.ancestry.will_be_deleted(node) or is_leaving(self.needs, node)


def wanted_by_release(late: LateDelete) -> Result | None:
    """Ends the delete if a Helm release lists the object. A pending delete's own release is `follow_up`'s."""
    graph, postponed, node = late.graph, late.postponed, late.node
    if postponed.is_deferred and (node.release or NO_RELEASE) != postponed.owner:
        return Result(State.ADOPTED, f"it belongs to {node.release or 'no release'} now")
    others = set(releases_of(graph, node)) - {postponed.source}
    own = [postponed.source] if postponed.is_deferred else []
    for release in graph.find([*own, *sorted(others)]):
        lists = not release.deleting and release_lists(graph, release.ref, node.ref)
        if lists is None:
            return Result(State.WAITING, f"the record of {release.ref} has not been read")
        if lists:
            how = "is installed again, and lists it" if release.ref in own else "lists it now"
            return Result(State.ADOPTED, f"{release.ref} {how}")
    return None


def wanted_by_deployer_or_owner(late: LateDelete) -> Result | None:
    """Ends the delete if another deployer lists the object, or it has a new owner or new tracking labels.

    An owner or a label that it had before does not count: the delete was sent in spite of that.
    """
    graph, postponed, node = late.graph, late.postponed, late.node
    others = [
        ref
        for ref in claimants_of(graph, node)
        if ref != postponed.source
        and not is_terminating_or_deferred(graph, ref)
        and not _is_hand_over(graph, postponed.source, ref)
    ]
    if wanting := [
        ref for ref in others if ref not in postponed.baseline.claimants or _lists(late, ref, node)
    ]:
        return Result(State.ADOPTED, f"{listing(wanting)} manages it now")
    for root in graph.find(others):  # a deployer writes its labels first, and its inventory afterwards
        if not all(inventory.complete for inventory in root.inventories):
            return Result(State.WAITING, f"{root.ref} may be applying it", (root.ref,))
    return None


def has_gained_something(late: LateDelete) -> Result | None:
    """Ends the delete of a Namespace or a CRD that holds something which nobody meant to delete with it.

    If the object is a deployer's root, the delete waits instead: nobody wants that root, and in a hand-over
    it takes less once its successor has applied everything.
    """
    gained = sorted({_reported_as(late, node) for node in _contents(late) if _is_gain(late, node)})
    if not gained or (late.node.inventories and late.node.marks.override):
        return None
    state = State.WAITING if late.node.inventories else State.OCCUPIED
    return Result(state, f"it would now take {listing(gained)} with it")


def harms_what_stays(late: LateDelete) -> Result | None:
    """Ends the delete if it would take or break an object of the same root whose own delete was given up.

    pruneguard's own deletes also spare whatever a workload that stays uses.
    """
    node = late.node
    for kept, outcome in _given_up_since(late):
        has_expired = outcome == State.ABANDONED
        if kept.ref in late.cascade:
            state = State.ABANDONED if has_expired else State.OCCUPIED
            return Result(state, f"it would take {kept.ref}, which stays")
        if (outcome != State.ADOPTED or late.spares_what_is_used) and _uses(late, kept):
            return Result(State.ABANDONED if has_expired else State.ADOPTED, f"{kept.ref} stays, and uses it")
    users = workloads_using(late.graph, node) if late.spares_what_is_used else []
    staying = [one.ref for one in users if not late.is_leaving(one)]
    return Result(State.ADOPTED, f"{listing(staying)} stays, and uses it") if staying else None


def _is_hand_over(graph: Graph, old: Ref, new: Ref) -> bool:
    """Whether an object moves out of a root in a way that the verdict on its own prune judges."""
    if old.kind == APPLICATION:
        return new.kind == APPLICATION
    rollouts = {root.ref for root in graph.find([old, new]) if root.rollout}
    return old in rollouts and (new in rollouts or new.kind == refs.RELEASE)


def _lists(late: LateDelete, claimant: Ref, node: Node) -> bool:
    """Whether a deployer's root or a release says that it has the object, and is not about to prune it."""
    graph, root = late.graph, late.graph.get(claimant)
    pending = graph.records.pending(node.uid)
    if root is None or (pending and pending.source == claimant):
        return False
    if not is_api_object(claimant):
        return release_lists(graph, claimant, node.ref) is not False
    if claimant in graph.listed_by.get(node.ref):
        return not deployer_for(claimant).has_dropped(graph, root, node)
    return any(inventory.pruning.unlisted_flag in node.flags for inventory in root.inventories)


def _contents(late: LateDelete) -> Iterator[Node]:
    """What the delete takes besides its object, without what is terminating or is in every namespace."""
    graph = late.graph
    for ref, node in late.cascade.nodes.items():
        is_copy = ref.namespace and graph.get(ref._replace(namespace=_UNUSED_NAMESPACE))
        if not (node is late.node or node.deleting or is_copy or (ref.kind, ref.name) in _IN_EVERY_NAMESPACE):
            yield node


def _claimants(late: LateDelete, node: Node) -> list[Ref]:
    """Whose an object of the cascade is, by its owners, labels, annotations and the inventories."""
    # A Deployment's controller copies Helm's annotations to its ReplicaSets, where they mean nothing.
    releases = [] if node.owners else releases_of(late.graph, node)
    wholes = (*node.targets(LinkType.PART_OF), *node.targets(LinkType.BELONGS_TO))
    return [*claimants_of(late.graph, node), *releases, *(ref for ref in wholes if ref in late.cascade)]


def _outside_claimants(late: LateDelete, node: Node) -> list[Ref]:
    """Those of an object's claimants that this delete does not take, and that are not going or gone.

    A root that the object's labels name counts even if the graph lacks it: it may have just been created.
    """
    graph, cascade = late.graph, late.cascade
    parent = cascade.parents[node.ref].ref
    return [
        ref
        for ref in _claimants(late, node)
        if ref not in cascade
        and (graph.get(ref) or ref in node.targets(LinkType.TRACKED_BY))
        and not (ref.kind == refs.RELEASE and refs.namespace_ref(ref.namespace) in cascade)
        and not is_terminating_or_deferred(graph, ref)
        and not _is_hand_over(graph, parent, ref)
    ]


def _is_gain(late: LateDelete, node: Node) -> bool:
    """Whether an object has been created or taken over since the delete was sent, other than by itself.

    What was there goes on making things: a workload its Pods, a Cluster its Machines, Helm its hooks and
    release records. Without the hold, none of those would have kept the Namespace.
    """
    postponed, baseline = late.postponed, late.postponed.baseline
    outside = _outside_claimants(late, node)
    if postponed.source in outside and late.is_own and _lists(late, postponed.source, node):
        return True
    if baseline.contents is None:
        return False
    if node.version > postponed.source_version and any(
        ref != postponed.source and ref not in baseline.claimants for ref in outside
    ):
        return True
    if node.uid in late.baseline_uids or node.owners or not is_api_object(node.ref):
        return False
    makers = [*_claimants(late, node), *node.targets(LinkType.RECORDS)]
    if not is_api_object(postponed.source) and postponed.source in (*makers, node.release):
        return False
    return not (makers and all(ref in late.cascade for ref in makers))


def _reported_as(late: LateDelete, node: Node) -> Ref:
    """An object's release, if it has one: that says more than the names of its objects and records."""
    return next(iter((*node.targets(LinkType.RECORDS), *releases_of(late.graph, node))), node.ref)


def _given_up_since(late: LateDelete) -> Iterator[tuple[Node, str]]:
    """The root's other objects that stay because their delete was given up, each with that outcome."""
    graph, postponed = late.graph, late.postponed
    for one in graph.records.all(Cancellation):
        # Without a propagation policy, it is a hook or a Lease that the sweep has left.
        is_related = one.propagation and one.release == postponed.source and one.at >= postponed.since
        node = graph.get(one.target) if is_related and one.uid != postponed.uid else None
        is_live = node and node.uid == one.uid and not is_terminating_or_deferred(graph, node.ref)
        if node and is_live and not graph.records.pending(node.uid):
            yield node, one.outcome


def _uses(late: LateDelete, user: Node) -> bool:
    """Whether `user` uses the object, directly or through others, as a Deployment uses its account's role."""
    seen, queue = {user.ref}, [user]
    for node in queue:
        further = late.needs.uses(node).keys() - seen
        if late.node.ref in further:
            return True
        seen |= further
        # Stop at a Service. It leads to every workload that it selects, and `user` does not depend on those.
        queue += late.view.find(ref for ref in further if ref.kind != refs.SERVICE)
    return False
