"""What a postponed delete meant when it was sent: its stored records, and its one form in memory."""

from collections.abc import Container
from typing import NamedTuple, Self

from webhook.deployers.lookup import is_api_object
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.records import Cancellation, Deferral, Refusal
from webhook.graph.refs import RELEASE, Ref
from webhook.needs.cascade import Cascade
from webhook.policy.holds import leading_holds
from webhook.policy.verdict import Verdict
from webhook.postponed.claims import claimants_of, releases_of
from webhook.postponed.states import Result

MAX_BASELINE = 4000  # UIDs and refs in one record; a ConfigMap holds 1 MiB
NO_RELEASE = Ref(RELEASE, "", "")  # the `owner` of an object that its release's failed install never reached


class Baseline(NamedTuple):
    """What a delete would have taken when it was first sent, to compare the present with."""

    claimants: tuple[Ref, ...]  # the owners, deployers and releases of those objects
    contents: tuple[str, ...] | None  # the UIDs below the object; None if the record does not say


class Postponed(NamedTuple):
    """A deferred or a pending delete."""

    stored: Deferral | Refusal
    target: Ref
    uid: str
    source: Ref  # the release, Kustomization or other root for which it was sent
    source_version: int  # of a release's Secret at that time, to tell what has changed since; else 0
    owner: Ref  # `source`, as the object's annotations name it
    since: float  # when it was first sent
    mode: str  # the object's mode then
    baseline: Baseline

    @classmethod
    def of(cls, stored: Deferral | Refusal) -> Self:
        if isinstance(stored, Deferral):
            mode = Mode.ENFORCE if stored.enforced else ""
            sent = stored.release, stored.release_version, stored.owner, stored.at, mode
            return cls(stored, stored.target, stored.uid, *sent, Baseline(stored.claimants, stored.contents))
        denied = stored.source, stored.attempt, stored.source, stored.since, stored.mode
        return cls(stored, stored.target, stored.uid, *denied, Baseline(stored.claimants, stored.contents))

    @property
    def is_deferred(self) -> bool:
        """Whether Helm was told that the object has gone. If not, a deployer was refused."""
        return isinstance(self.stored, Deferral)

    @property
    def orphan(self) -> bool:
        return self.stored.propagation == "Orphan"

    def is_stored_in(self, graph: Graph) -> bool:
        """Whether its record is still there, unchanged. A user may have cancelled it."""
        return graph.records.get(type(self.stored), self.uid) == self.stored

    def cancellation(self, result: Result, at: float) -> Cancellation:
        """The record to store when it has ended without deleting its object."""
        propagation = self.stored.propagation
        return Cancellation(self.target, self.uid, self.source, result.state, result.reason, at, propagation)


def all_postponed(graph: Graph) -> list[Postponed]:
    found = [*map(Postponed.of, graph.records.all(Deferral)), *map(Postponed.of, graph.records.all_pending())]
    return sorted(found, key=lambda one: (one.source, one.target))


def deferral_for(verdict: Verdict, user: str, propagation: str, limit_seconds: float) -> Deferral:
    """The record of a delete whose verdict is `defer`."""
    view, root, release = verdict.needs.view, verdict.root, verdict.uninstalled_release
    assert release
    baseline = _baseline_to_store(verdict)
    awaited = (one.node.ref for one in verdict.wait.awaited) if verdict.wait else ()
    appliers = verdict.flux_uninstall.appliers if verdict.flux_uninstall and verdict.wait else ()
    return Deferral(
        target=root.ref,
        uid=root.uid,
        owner=root.release or NO_RELEASE,
        release=release.ref,
        release_uid=release.uid,
        release_version=release.version,
        user=user,
        at=view.now,
        blockers=(*_blockers_of(verdict), *awaited, *appliers),
        kinds=_kinds_of(verdict),
        propagation=propagation,
        limit_seconds=limit_seconds,
        enforced=mode_of(view.graph, root) is Mode.ENFORCE,
        claimants=baseline.claimants,
        contents=baseline.contents,
    )


def pending_delete_for(verdict: Verdict, sender: Node, propagation: str, limit_seconds: float) -> Refusal:
    """The record of a denied delete that the deployer of `sender` has sent. A retry keeps the baseline."""
    view, root = verdict.needs.view, verdict.root
    earlier = view.graph.records.pending(root.uid)
    first = Postponed.of(earlier) if earlier and earlier.source == sender.ref else None
    baseline = first.baseline if first else _baseline_to_store(verdict)
    return Refusal(
        target=root.ref,
        uid=root.uid,
        source=sender.ref,
        attempt=0 if is_api_object(sender.ref) else sender.version,
        at=view.now,
        user=verdict.user,
        source_uid=sender.uid,
        since=first.since if first else view.now,
        mode=mode_of(view.graph, root) or "",
        blockers=_blockers_of(verdict),
        kinds=_kinds_of(verdict),
        behind_before=tuple(sorted(verdict.prune.peers.behind_before)) if verdict.prune else (),
        propagation=propagation,
        expires_at=view.now + limit_seconds,
        claimants=baseline.claimants,
        contents=baseline.contents,
    )


def baseline_of(graph: Graph, cascade: Cascade, later: Container[str] = ()) -> Baseline:
    """The baseline of a delete that takes `cascade`, without the objects whose UIDs are in `later`."""
    below = [node for node in cascade.nodes.values() if node is not cascade.root and node.uid not in later]
    claimants = {ref for node in below for ref in (*claimants_of(graph, node), *releases_of(graph, node))}
    inner_owners = {ref for ref, node in cascade.nodes.items() if is_api_object(ref) and not node.inventories}
    claimants = (claimants - inner_owners).union(claimants_of(graph, cascade.root))
    return Baseline(tuple(sorted(claimants)), tuple(node.uid for node in below))


def _baseline_to_store(verdict: Verdict) -> Baseline:
    view, graph, cascade = verdict.needs.view, verdict.needs.view.graph, verdict.cascade
    if cascade.left:  # the checks compare with all that the delete could take
        cascade = Cascade(view, cascade.root, orphan=cascade.orphan)
    baseline = baseline_of(graph, cascade)
    if len(cascade.nodes) + len(baseline.claimants) <= MAX_BASELINE:
        return baseline
    return Baseline(tuple(claimants_of(graph, verdict.root)), None)


def _blockers_of(verdict: Verdict) -> tuple[Ref, ...]:
    return tuple(hold.dependent.ref for hold in leading_holds(verdict.holds))


def _kinds_of(verdict: Verdict) -> tuple[str, ...]:
    """The kinds of the dependents, and of the objects between those and their providers.

    The delete is sent later only while all these kinds can be listed.
    """
    return tuple(sorted({edge.source.ref.kind for hold in verdict.holds for edge in hold.need.edges}))
