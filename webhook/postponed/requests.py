"""The one place where pruneguard changes a deployer's root, so that Flux or Argo CD deletes again."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from webhook.cluster.errors import ApiError
from webhook.cluster.store import is_final
from webhook.deployers.follow_up import Resend
from webhook.deployers.lookup import deployer_for
from webhook.graph.fields import Json, resource_version, text
from webhook.graph.node import Node
from webhook.graph.refs import HELM_RELEASE, KUSTOMIZATION, Ref
from webhook.graph.releases import releases_named_by
from webhook.graph.syncs import Generation
from webhook.postponed.checks import DeleteStatus
from webhook.postponed.record import Postponed
from webhook.postponed.resends import Backoff, Resends, ResendStep, request_at
from webhook.postponed.states import State
from webhook.postponed.syncs import Syncs
from webhook.runtime.context import Context
from webhook.telemetry.log import log

# The pauses before each further request to a deleted Kustomization that no pending delete keeps any more.
REMINDER_PAUSES = (5, 10, 20, 40)


async def send(context: Context, root: Ref, body: Json, resend: Resend) -> Json:
    """Make the change, and return the root's new body. Raises `ApiError`, with 409 if `body` is outdated."""
    resender, kind = deployer_for(root).resender, context.graph.kinds[root.kind]
    assert resender
    for changes, subresource in resender.patches(context.graph, body, resend):
        body = await context.api.patch(kind, root.namespace, root.name, changes, subresource)
    put_back, taken_out = ([str(ref) for ref in refs] for refs in (resend.put_back, resend.take_out))
    if sync := resend.sync:
        log("sync-started", root=str(root), prunes=[*map(str, sync.sends)], selective=sync.is_selective)
    else:
        log("resend", root=str(root), put_back=put_back, taken_out=taken_out, requested=bool(resend.request))
    return body


class RootRequests:
    """Carries out the steps that `Resends` plans. It reads a root only when the graph shows a new version."""

    def __init__(self, context: Context) -> None:
        self._context, self._resends, self._syncs = context, Resends(), Syncs()
        self._bodies: dict[Ref, Json] = {}
        self._adopters: dict[Ref, Backoff] = {}
        self._obstructed: set[tuple[Ref, Ref]] = set()  # a HelmRelease, and the held workload it fails on
        self._retried: set[tuple[Ref, Ref]] = set()  # those asked, while the delete's record is still there
        self._reminders: dict[tuple[Ref, str], list[float]] = {}  # by a root and its UID: when they are due

    def keep_only(self, roots: set[Ref], uids: set[str]) -> None:
        """Forget all other roots, and the pending deletes of all other objects."""
        self._bodies = {ref: body for ref, body in self._bodies.items() if ref in roots}
        self._resends.keep_only(uids)
        self._syncs.keep_only(roots)

    async def advance(self, root: Node, statuses: Sequence[DeleteStatus]) -> ResendStep:
        """Take the next step for one root, and return it."""
        context, resender = self._context, deployer_for(root.ref).resender
        assert resender
        # It is stored again only on success, so that a failed step is planned afresh from a live read.
        body = self._bodies.pop(root.ref, None)
        if body is None or resource_version(body) < root.version:
            body = await context.api.find(
                context.graph.kinds[root.ref.kind], *root.ref[1:], metadata_only=False
            )
        if body is None or text(body, "metadata", "uid") != root.uid:
            return ResendStep()
        now, progress = context.clock(), resender.progress(body)
        # The deletion of an Application begins only once its last sync has ended.
        sync = (
            progress.sync
            if progress.sync and (progress.sync.operation.is_open or not root.deleting)
            else None
        )
        if sync:
            step = self._syncs.next_step(context.graph, root, sync, statuses, now)
        else:
            step = self._resends.next_step(root, progress, statuses, now)
        if step.resend.request:
            if not await self._are_current(step.resent):
                return ResendStep(lingering=step.lingering)
            body = await send(context, root.ref, body, step.resend)
            if sync:
                self._syncs.carried_out(root, step, now)
            else:
                self._resends.carried_out(step, now)
        self._bodies[root.ref] = body
        return step

    async def _are_current(self, statuses: Sequence[DeleteStatus]) -> bool:
        """Whether the records are still stored as they were. A user may just have cancelled one."""
        context = self._context
        if statuses:
            await context.store.refresh()
        return all(one.postponed.is_stored_in(context.graph) for one in statuses)

    async def ask_adopters(self, statuses: Iterable[DeleteStatus]) -> None:
        """Ask each Kustomization that takes an object over to apply it again, which writes its labels on it.

        Two Kustomizations that apply one object overwrite each other's labels on it. If the old one wrote
        last, it would prune the object, and the new one would not write again before its next interval.
        Whatever polls for commits is asked to look now.
        """
        adopters = {
            adopter.ref: adopter
            for one in statuses
            if one.state is State.WAITING and one.wait
            for adopter, obstacle in one.wait.awaited
            if not obstacle and (one.wait.needs_labels or deployer_for(adopter.ref).polls)
        }
        now = self._context.clock()
        self._adopters = {ref: self._adopters.get(ref, Backoff()) for ref in adopters}
        for ref, adopter in adopters.items():
            if now < self._adopters[ref].not_before or _is_at_it(adopter):
                continue
            self._adopters[ref].start(now)
            await self._request(ref)

    async def retry_obstructed(self, postponed: Sequence[Postponed]) -> None:
        """Have a HelmRelease try again once a workload that it failed on, and that was held, has gone.

        Without the hold, the workload would have gone before the install.
        """
        graph, targets = self._context.graph, {one.target for one in postponed}
        for installer in graph.of_kind(HELM_RELEASE) if targets else ():
            for workload in installer.installation.rejected if installer.installation else ():
                releases = (
                    one.ref for node in graph.find([workload]) for one in releases_named_by(graph, node)
                )
                if not targets.isdisjoint(
                    [workload, *(ref for one in releases for ref in graph.listed_by.get(one))]
                ):
                    self._obstructed.add((installer.ref, workload))
        self._retried = {pair for pair in self._retried if pair[1] in targets and not graph.get(pair[1])}
        self._obstructed -= self._retried
        for pair in [pair for pair in self._obstructed if graph.get(pair[1]) is None]:
            if await self._request(pair[0]):  # nothing else would end the HelmRelease's failure
                self._obstructed.remove(pair)
                self._retried.add(pair)

    async def remind_deleted(self, by_root: Mapping[Node, Sequence[DeleteStatus]]) -> bool:
        """Ask a deleted Kustomization a few more times, if it outlasts its last pending delete.

        The request at that delete's end can fail. So can Flux's prune, with no denial: "not found" is an
        error to it if an object goes between its read and its delete. Its backoff has grown during the hold.
        Returns whether any reminder is still to come.
        """
        context, now = self._context, self._context.clock()
        for root, statuses in by_root.items():
            if any(one.state.goes_on for one in statuses):
                self._reminders.pop((root.ref, root.uid), None)
            elif root.deleting and root.ref.kind == KUSTOMIZATION:
                self._reminders[root.ref, root.uid] = [now + pause for pause in accumulate(REMINDER_PAUSES)]
        for (ref, uid), times in list(self._reminders.items()):
            if not times or context.switched_off or context.graph.get_same(ref, uid) is None:
                del self._reminders[ref, uid]
            elif now >= times[0]:
                del times[0]
                await self._request(ref)
        return bool(self._reminders)

    async def _request(self, root: Ref) -> bool:
        """Ask for a reconciliation. False if that has failed, and is worth another try."""
        try:
            await send(self._context, root, {}, Resend(request=request_at(self._context.clock())))
        except ApiError as error:
            log("pending-delete-failed", logging.WARNING, root=str(root), cause=str(error))
            return error.code == 404 or is_final(error)
        return True


def _is_at_it(root: Node) -> bool:
    """Whether a further request would not make the root any quicker."""
    if isinstance(root.details, Generation):  # one that fails leaves every request standing
        return root.details.is_refresh_requested and not root.details.has_failed
    if root.sync:
        return root.sync.is_refresh_requested
    return root.rollout is not None and root.rollout.is_applying
