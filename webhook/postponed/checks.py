"""The one list of checks that a postponed delete passes, whether pruneguard or a deployer then sends it.

They read only the graph. The leader, `status` and the review of a repeated delete all use them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from webhook.deployers.follow_up import Action
from webhook.deployers.lookup import is_api_object, stored_kind
from webhook.formatting.text import listing
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_against, mode_of, namespace_mode
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.records import Deferral
from webhook.graph.refs import Ref, namespace_ref
from webhook.messages.handover import wait_reason
from webhook.messages.losses import name_losses
from webhook.messages.mass_prunes import limit_reason
from webhook.needs.cascade import Cascade
from webhook.needs.view import View
from webhook.policy.findings import Wanted
from webhook.policy.handover.waits import Wait
from webhook.policy.judge import judge
from webhook.policy.protection import losses_among
from webhook.policy.verdict import Delete, Outcome, Verdict
from webhook.postponed import wanted
from webhook.postponed.claims import releases_of, workloads_using
from webhook.postponed.record import Postponed
from webhook.postponed.states import Result, State
from webhook.postponed.wanted import LateDelete

MAX_BLOCKERS = 5
Check = Callable[[LateDelete], Result | None]


class DeleteStatus(NamedTuple):
    """Where one postponed delete stands."""

    postponed: Postponed
    state: State
    reason: str = ""  # completes "The object is not deleted, because ..."
    blockers: tuple[Ref, ...] = ()
    action: Action = Action.WAIT  # who sends it
    wait: Wait | None = None  # set while it waits for a hand-over
    is_being_counted: bool = False  # it waits until all the prunes of its root are known
    is_refused: bool = False  # the verdict would refuse it
    is_objected_to: bool = False  # something has happened since that speaks against it
    awaits_confirmation: bool = False
    command: str = ""  # with LEFT, the deployer's own command that finishes it, if there is one

    def after(self, result: Result) -> "DeleteStatus":
        """This delete, once a check or a request has had that result."""
        return self._replace(state=result.state, reason=result.reason, blockers=result.blockers)


def status_of_delete(view: View, postponed: Postponed, switched_off: str = "") -> DeleteStatus:
    """Check a postponed delete. `switched_off`, if set, says why pruneguard is off in the whole cluster.

    The release records that `releases_to_read` names should have been read.
    """
    graph, node = view.graph, view.graph.get(postponed.target)
    status = DeleteStatus(postponed, State.DUE, "nothing blocks it any more")
    if result := absence(graph, postponed.target, postponed.uid, node):
        return status.after(result)
    assert node
    if result := unreadable(graph, [stored_kind(postponed.source)]):
        return status.after(result._replace(blockers=postponed.stored.blockers))
    late = LateDelete(view, postponed, node)
    status = status._replace(action=late.follow_up.action)
    # What ends a delete comes before what only delays it, so that an adoption is noticed during a pause too.
    objected = objection(late)
    if objected and not objected.state.goes_on:
        return status.after(objected)
    verdict = verdict_on(view, postponed, node)
    refused = _refusal(late, verdict)
    status = status._replace(
        wait=verdict.wait,
        is_being_counted=verdict.limit is not None and verdict.limit.excess is None,
        is_refused=refused is not None,
        is_objected_to=objected is not None,
        awaits_confirmation=bool(refused and verdict.losses and not verdict.wait),
    )
    delay = _rests_on_unread_kinds(late) or refused or objected or _deployer_waits(late)
    if status.action is Action.REPORT:
        return _left(status._replace(command=late.follow_up.command), late.follow_up.reason, delay)
    if paused := switched_off or why_paused(late):
        delay = Result(State.PAUSED, paused, delay.blockers if delay else ())
    # A loss awaits its decision for as long as that takes, and has to go once it is confirmed.
    may_expire = late.is_own and not (verdict.losses or losses_among(verdict.overridden))
    if may_expire and view.now > postponed.stored.expires_at:
        if not postponed.is_deferred:
            return _left(status, "it has waited too long for pruneguard to send it itself", delay)
        delay = Result(State.ABANDONED, "it has expired" + (f", and {delay.reason}" if delay else ""))
    return status.after(delay) if delay else status


def objection(late: LateDelete) -> Result | None:
    """What has happened since that speaks against the delete. A reason to end it outweighs one to wait."""
    waiting = None
    for check in CHECKS:
        result = check(late)
        if result and not result.state.goes_on and late.comes_again:
            # Without the record, the deployer's next delete would be judged as a new one, and pass.
            result = None if late.node.marks.override else result._replace(state=State.WAITING)
        if result and not result.state.goes_on:
            return result
        waiting = waiting or result
    return waiting


def _deployer_keeps_it(late: LateDelete) -> Result | None:
    state = {Action.WANTED: State.ADOPTED, Action.KEPT: State.KEPT}.get(late.follow_up.action)
    return Result(state, late.follow_up.reason) if state else None


def _marked_to_stay(late: LateDelete) -> Result | None:
    """A deployer has marks of its own, which `follow_up` reads."""
    return must_stay(late.node) if late.is_own else None


def _installed_again(late: LateDelete) -> Result | None:
    """What a reinstall that does not list the object makes of a deferred delete."""
    graph, stored = late.graph, late.postponed.stored
    release = graph.get(late.postponed.source)
    if not isinstance(stored, Deferral) or release is None or wanted.wanted_by_release(late):
        return None
    if release.deleting:  # another uninstall sends its own deletes
        is_another = release.uid != stored.release_uid
        return Result(State.WAITING, f"{release.ref} is being uninstalled once more") if is_another else None
    if graph.listed_by.get(release.ref):  # a HelmRelease's uninstall and install are two steps of one change
        return None
    # A person's new release may use the object in a way that the graph does not show.
    return Result(State.UNLISTED, f"{release.ref} is installed again, though without it")


CHECKS: Sequence[Check] = (
    _deployer_keeps_it,
    _marked_to_stay,
    wanted.wanted_by_release,
    wanted.wanted_by_deployer_or_owner,
    wanted.has_gained_something,
    wanted.harms_what_stays,
    _installed_again,
)


def verdict_on(view: View, postponed: Postponed, node: Node) -> Verdict:
    """The verdict that the delete would get now. Switching a dependent off does not make the delete safe."""
    return judge(replace(view, enforce_all=True), Delete(node, postponed.stored.user, postponed.orphan))


def _refusal(late: LateDelete, verdict: Verdict) -> Result | None:
    """Why the verdict refuses the delete. If a deployer's delete would only be deferred, it may be sent."""
    view, own = late.view, late.is_own
    if not (verdict.refuses if own else verdict.outcome is Outcome.DENY and verdict.blocking):
        # Any workload that still uses the object is being deleted too. Wait until it has gone: a reinstall
        # could yet adopt it, and it would then need the object.
        is_spared = late.spares_what_is_used and not late.node.marks.override
        users = workloads_using(late.graph, late.node) if is_spared else []
        return waiting_for(one.ref for one in users) if users else None
    if (limit := verdict.limit) and (limit.excess or len(verdict.blocking) == 1):
        return Result(State.WAITING, limit_reason(limit))
    if wait := verdict.wait:
        awaited = tuple(one.node.ref for one in wait.awaited[:MAX_BLOCKERS])
        return Result(State.WAITING, wait_reason(view, wait), awaited)
    if verdict.losses:
        lost = name_losses(view, verdict.losses)
        return Result(State.WAITING, f"it would destroy {lost}, and that is not confirmed")
    if verdict.holds:
        return waiting_for(hold.dependent.ref for hold in verdict.holds)
    for finding in verdict.blocking:
        if isinstance(finding, Wanted):
            by, taken = finding.by.ref, finding.chain[-1].ref
            return Result(State.WAITING, f"{by} rests on {taken}, which {finding.reason}", (by,))
        return Result(State.WAITING, f"it would remove {finding.chain[-1].ref}, which {finding.reason}")
    return Result(State.WAITING, f"it waits for {late.postponed.source}")


def _deployer_waits(late: LateDelete) -> Result | None:
    return Result(State.WAITING, late.follow_up.reason) if late.follow_up.action is Action.WAIT else None


def _left(status: DeleteStatus, reason: str, delay: Result | None) -> DeleteStatus:
    if delay is None:
        return status.after(Result(State.LEFT, reason))
    return status.after(Result(State.LEFT, f"{reason}, and {delay.reason}", delay.blockers))._replace(
        is_refused=True
    )


def _rests_on_unread_kinds(late: LateDelete) -> Result | None:
    stored, kinds = late.postponed.stored, [*late.postponed.stored.kinds]
    if late.is_own:
        kinds += [refs.NAMESPACE, refs.SECRET, *(kind for kind, _ in scopes_taken_by(late.graph, late.node))]
    result = unreadable(late.graph, kinds)
    return result and result._replace(blockers=stored.blockers)


def why_paused(late: LateDelete) -> str:
    """Why the object's mode pauses the delete, or ""."""
    graph, node, postponed = late.graph, late.node, late.postponed
    mode, home = mode_of(graph, node), postponed.source.namespace
    if late.is_own and (reason := mode_against(graph, node, postponed.source)):
        return reason
    if mode is Mode.OFF or (mode is Mode.AUDIT and postponed.mode != mode):
        return f"its mode is {mode}"
    # An object that never had a mode may go: it was held for an enforced dependent elsewhere.
    if mode is not None or postponed.mode != Mode.ENFORCE:
        return ""
    # It may have had its mode from its release's Namespace, which people often delete right after the
    # uninstall. Or with Flux's `targetNamespace`, only the HelmRelease linked the two, and that has gone.
    home_allows = graph.get(namespace_ref(home)) is None or namespace_mode(graph, home) is Mode.ENFORCE
    namespace = graph.get(namespace_ref(node.ref.namespace)) if node.ref.namespace else node
    inherits = namespace is None or namespace.release == postponed.owner
    return "" if late.is_own and home_allows and inherits else "it is no longer opted in"


def releases_to_read(view: View, postponed: Postponed) -> set[Ref]:
    """The releases whose records the checks read: its own, and those of the objects that it takes."""
    node = view.graph.get(postponed.target)
    taken = Cascade(view, node, orphan=postponed.orphan).nodes.values() if node else ()
    named = {release for one in taken for release in releases_of(view.graph, one)}
    return named if is_api_object(postponed.source) else named | {postponed.source}


# The sweep uses the rest too.


def absence(graph: Graph, target: Ref, uid: str, node: Node | None) -> Result | None:
    """The result if the object with that UID has gone, is going or cannot be read. None if it is live."""
    if node is None:
        return unreadable(graph, [target.kind]) or Result(State.GONE)
    if node.uid != uid:
        return Result(State.REPLACED)
    return Result(State.GONE) if node.deleting else None


def unreadable(graph: Graph, kinds: Iterable[str]) -> Result | None:
    """Makes a delete wait while one of these kinds cannot be listed: the graph then lacks its objects."""
    unread = sorted(graph.unread.keys() & set(kinds))
    return Result(State.WAITING, f"{listing(unread)} cannot be listed") if unread else None


def must_stay(node: Node) -> Result | None:
    if node.ref in refs.SYSTEM_NAMESPACE_REFS:
        return Result(State.KEPT, "it is a system Namespace")
    return Result(State.KEPT, "it is marked to be kept") if node.marks.keep else None


def waiting_for(blockers: Iterable[Ref]) -> Result:
    named = tuple(dict.fromkeys(blockers))[:MAX_BLOCKERS]
    return Result(State.WAITING, f"it waits for {listing(named)}", named)


def scopes_taken_by(graph: Graph, node: Node) -> list[tuple[str, str]]:
    """The lists to read in order to see all that goes with a Namespace or a CRD. Empty for other objects.

    Each is a kind with a namespace, or with "" for all namespaces.
    """
    if isinstance(node.details, refs.ApiKind):
        return [(node.details.kind, "")]
    if node.ref.kind != refs.NAMESPACE:
        return []
    kinds = (kind for kind in tuple(graph.kinds.values()) if kind.namespaced)
    return [(kind.kind, node.ref.name) for kind in kinds if kind.kind not in refs.UNINDEXED]
