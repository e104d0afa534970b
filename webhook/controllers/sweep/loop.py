"""The sweep: removes the finished hooks and the Leases that a Helm uninstall leaves behind."""

import logging
from collections.abc import Iterable

from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.releases import listed_by_other_releases
from webhook.controllers.sweep.deleter import clean_up, report_given_up
from webhook.controllers.sweep.leases import LeaseSweep
from webhook.controllers.sweep.removal import Cleanup, Purpose
from webhook.deployers.helm.chart import DELETE_EVENTS, DISPOSABLE, RUNNERS, events_of
from webhook.graph import refs
from webhook.graph.fields import is_true, text
from webhook.graph.modes import mode_of, namespace_mode
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.records import Identity, Uninstall
from webhook.graph.refs import Ref, namespace_ref
from webhook.graph.releases import status_of
from webhook.hooks.sweep.leftovers import LeftoverHooks, is_unclaimed, left_by, sort_leftover_hooks
from webhook.hooks.sweep.release_pods import is_going, remaining_pods
from webhook.hooks.sweep.usage import scopes_of_users
from webhook.postponed.states import Result, State
from webhook.runtime.context import Context
from webhook.runtime.loop import on_change
from webhook.telemetry import metrics
from webhook.telemetry.log import log

# How long an `Uninstall` record is kept if the release never becomes `uninstalling`. The record is stored
# during the review of Helm's write, which may then fail.
UNSTARTED_SECONDS = 60
RETRY_SECONDS = 3
MAX_NAMED = 12


async def sweep(context: Context) -> None:
    await on_change("sweep", context.cache.changed, Sweeps(context).run_once)


class Sweeps:
    """Runs one sweep for each `Uninstall` record."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sweeps: dict[str, _Sweep] = {}
        self._forbidden: set[tuple[str, str]] = set()  # verbs and kinds whose refusal has been reported

    async def run_once(self) -> float | None:
        """Take each sweep one step further. Returns the seconds until the next step is due, if one is."""
        context, graph = self._context, self._context.graph
        # A kind that cannot be read looks empty, and so would every release.
        if not context.ready or not graph.knows(refs.SECRET) or not graph.knows(refs.POD):
            return None
        uninstalls = list(graph.records.all(Uninstall))
        self._sweeps = {
            one.uid: self._sweeps.get(one.uid) or _Sweep(context, one, self._forbidden) for one in uninstalls
        }
        waits = [await self._sweeps[one.uid].step(one) for one in uninstalls]
        return min((wait for wait in waits if wait is not None), default=None)


class _Sweep:
    """The sweep of one uninstall. Its state is only in memory: a new leader starts with what is left."""

    def __init__(self, context: Context, uninstall: Uninstall, forbidden: set[tuple[str, str]]) -> None:
        self._context, self._graph, self._forbidden = context, context.graph, forbidden
        self._uninstall, self._release = uninstall, uninstall.release
        self._leases = LeaseSweep(context, self._remove_lease)
        self._reasons_to_keep: dict[Ref, str] = {}
        self._handled: set[str] = set()  # the UIDs of the objects that have gone, or in audit mode would have
        self._removed: list[Ref] = []  # in this step, for its Event
        self._reported: set[Ref] = set()  # the objects that have been reported as kept
        self._has_read_hooks = False
        self._mode = Mode.OFF
        self._retry_at = 0.0

    async def step(self, uninstall: Uninstall) -> float | None:
        """Remove what can go now. Returns the seconds until the next step is due, even if nothing changes."""
        clock = self._context.clock
        if clock() < self._retry_at:
            return self._retry_at - clock()
        # The mode is read once for the whole step. Audit mode reports more objects than enforce mode may
        # delete, so it must not change halfway.
        self._uninstall, self._mode = uninstall, self._current_mode()
        try:
            return await self._advance()
        except ClusterError as error:
            # One tenant's trouble must not hold up the other sweeps.
            metrics.LOOP_FAILURES.labels("sweep").inc()
            log("sweep-failed", logging.WARNING, release=self._release.path, cause=str(error))
            self._retry_at = clock() + RETRY_SECONDS
            return RETRY_SECONDS
        finally:
            removed, self._removed = self._removed, []
            self._emit_event(
                "Swept", "removed" if self._mode is Mode.ENFORCE else "audit: would remove", map(str, removed)
            )

    def _current_mode(self) -> Mode:
        """The mode of the release's namespace. Once that has gone, the mode when the uninstall began."""
        if self._graph.get(namespace_ref(self._release.namespace)) is None:
            return self._context.effective_mode(Mode.ENFORCE if self._uninstall.enforced else Mode.AUDIT)
        return self._context.effective_mode(namespace_mode(self._graph, self._release.namespace))

    async def _advance(self) -> float | None:
        """Sweep Leases and hooks, and drop the `Uninstall` record once nothing is left or it has expired."""
        uninstall, context = self._uninstall, self._context
        release = self._graph.get(self._release)
        same = release is not None and release.uid == uninstall.uid
        unstarted = same and release is not None and status_of(release) != "uninstalling"
        limit = UNSTARTED_SECONDS if unstarted else context.settings.defer_limit_seconds
        left = uninstall.at + limit - context.clock()
        if left <= 0:
            if release is None and self._mode is Mode.ENFORCE:
                leftovers = self._leftover_hooks()
                for node in (*leftovers.waiting, *leftovers.remove):
                    reason = context.switched_off or "it is still in use"
                    await report_given_up(context, self._hook_removal(node), Result(State.KEPT, reason))
            await context.store.drop(uninstall)
            return None
        if unstarted or (self._mode is Mode.ENFORCE and context.switched_off):
            return left
        if self._mode is Mode.OFF and same:
            return left  # nothing is swept, but reviews read the record until the uninstall ends
        if self._mode is not Mode.OFF:
            pods = remaining_pods(self._graph, uninstall)
            due = await self._sweep_leases(frozenset(pod.uid for pod in pods))
            busy = await self._sweep_hooks() if release is None else same
            # After a reinstall, the Pods that are not on their way out are the new release's.
            if busy or due is not None or any(release is None or is_going(self._graph, pod) for pod in pods):
                return left if due is None else due
        # Confirm by a live read before dropping the record: this replica's watches may be behind those of the
        # replica that stored it.
        await context.cache.refresh([self._release, namespace_ref(self._release.namespace)])
        now = self._graph.get(self._release)
        if self._current_mode() is not self._mode or (now and now.uid) != (release and release.uid):
            return 0
        await context.store.drop(uninstall)
        return None

    async def _sweep_leases(self, pods: frozenset[str]) -> float | None:
        try:
            return await self._leases.step(self._uninstall, pods)
        except ApiError as error:
            self._report_forbidden("list", refs.LEASE, error)
            return None

    def _leftover_hooks(self) -> LeftoverHooks:
        left = left_by(self._graph, self._uninstall)
        leftovers = sort_leftover_hooks(self._graph, self._uninstall, left, self._reasons_to_keep)
        return leftovers._replace(remove=[node for node in leftovers.remove if node.uid not in self._handled])

    async def _sweep_hooks(self) -> bool:
        """Remove the hooks that may go, and report those that stay. True if some are still to be removed."""
        cache, leftovers = self._context.cache, self._leftover_hooks()
        if leftovers.remove or not self._has_read_hooks:
            await cache.refresh(ref for ref in self._uninstall.hooks if ref.kind in DISPOSABLE)
            left = left_by(self._graph, self._uninstall)
            hooks = (node.ref for node in left if node.ref.kind in DISPOSABLE)
            await cache.refresh(hooks, scopes_of_users(left))
            left = left_by(self._graph, self._uninstall)
            await self._find_reasons_to_keep(left)
            leftovers = self._leftover_hooks()
            self._has_read_hooks = True
            for node in (node for node in leftovers.remove if node in left):
                if not await self._remove(self._hook_removal(node)):
                    return True  # sort the rest again: if this is a binding that stays, so must its role
        new = sorted(leftovers.kept.keys() - self._reported)
        self._emit_event("LeftoversKept", "left", (f"{ref} ({leftovers.kept[ref]})" for ref in new))
        self._reported.update(new)
        return bool(leftovers.waiting or self._leftover_hooks().remove)

    async def _find_reasons_to_keep(self, left: list[Node]) -> None:
        """Note the reasons to keep a hook that the graph does not show. Audit mode reports them too."""
        asked = {
            node.ref
            for node in left
            if is_unclaimed(node, self._release) or node.ref.kind in DISPOSABLE - RUNNERS
        }
        shared = await listed_by_other_releases(self._context.cache, self._release, asked) if asked else set()
        for node in left:
            if node.ref in shared:
                self._reasons_to_keep[node.ref] = "another release may list it"
            elif self._mode is Mode.AUDIT and mode_of(self._graph, node) is Mode.OFF:
                self._reasons_to_keep[node.ref] = "its mode is off"
            elif node.ref.kind in RUNNERS and node.has_finished and await self._is_failed_delete_hook(node):
                self._reasons_to_keep[node.ref] = "it is a delete hook that failed"

    async def _is_failed_delete_hook(self, node: Node) -> bool:
        body = await self._context.api.get(self._graph.kinds[node.ref.kind], *node.ref[1:]) or {}
        has_failed = is_true(body, "Failed") or text(body, "status", "phase") == "Failed"
        return bool(events_of(body) & DELETE_EVENTS) and has_failed

    def _removal(self, purpose: Purpose, ref: Ref, uid: str) -> Cleanup:
        uninstall = self._uninstall
        user = uninstall.identity or Identity(uninstall.user)
        return Cleanup(purpose, ref, uid, self._release, user=user, enforced=uninstall.enforced)

    def _hook_removal(self, node: Node) -> Cleanup:
        removal = self._removal(Purpose.SWEEP_HOOK, node.ref, node.uid)
        return removal._replace(listed=node.ref in self._uninstall.hooks)

    async def _remove_lease(self, ref: Ref, uid: str, version: int) -> None:
        await self._remove(self._removal(Purpose.SWEEP_LEASE, ref, uid)._replace(version=version))

    async def _remove(self, removal: Cleanup) -> bool:
        """Delete one object, or report why it stays. True if it has gone, or in audit mode would have."""
        try:
            audit = self._mode is Mode.AUDIT
            result = Result(State.DELETED) if audit else await clean_up(self._context, removal)
        except ApiError as error:
            self._report_forbidden("delete", removal.target.kind, error)
            result = Result(State.KEPT, "pruneguard may not delete it")
        if result.state is State.WAITING:
            return False
        # The release's namespace is enforced, so the pause comes from the object's own mode. Give it up.
        if result.state is State.PAUSED:
            result = result._replace(state=State.KEPT)
        if result.state.leaves_object:
            await report_given_up(self._context, removal, result)
            self._reasons_to_keep[removal.target] = result.reason
            self._reported.add(removal.target)
            return False
        self._handled.add(removal.uid)
        if result.state is State.DELETED:
            self._removed.append(removal.target)
        return True

    def _report_forbidden(self, verb: str, kind: str, error: ApiError) -> None:
        """Report, once for each verb and kind, that RBAC or another webhook has refused a request.

        Any other error is raised, so that the step is tried again.
        """
        if error.code not in (400, 403):
            raise error
        if (verb, kind) not in self._forbidden:
            self._forbidden.add((verb, kind))
            effect = (
                f"objects of kind {kind.partition('.')[0]} are not swept, as pruneguard may not {verb} them"
            )
            log("sweep-off", logging.WARNING, kind=kind, cause=str(error), effect=effect)
            self._context.events.emit(self._release, "", "SweepOff", f"{effect}: {error}")

    def _emit_event(self, reason: str, verb: str, objects: Iterable[str]) -> None:
        if names := list(objects):
            log("sweep", release=self._release.path, mode=self._mode, action=verb, objects=names)
            more = f", and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
            message = f"{verb} after the uninstall of {self._release}: {', '.join(names[:MAX_NAMED])}{more}"
            self._context.events.emit(self._release, "", reason, message, warning=False)
