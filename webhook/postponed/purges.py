"""Ends helm-controller's uninstall at once, if it has left an object for a hand-over.

Told "not found", helm-controller would wait its whole timeout for the object to go, and nothing interrupts
that. A denial fails the uninstall before the wait, and after all of its other deletes. The leader then does
the one step that is left, and deletes the release's records. helm-controller takes a release with no record
to be uninstalled, whether it repeats the uninstall or, after a remediation, goes on to install.

Only Helm can run a post-delete hook, or keep the history. For those the leader sets the HelmRelease's
`spec.uninstall.disableWait` until a repeated uninstall, which is told "not found", has ended.
"""

import asyncio
import logging
from functools import partial

from webhook.cluster.discovery import SECRETS
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.releases import load_release_contents, newest_secret
from webhook.cluster.store import is_final
from webhook.deployers.flux.helm_controller import installers_of, release_installed_by
from webhook.deployers.follow_up import Resend
from webhook.graph.names import WAIT_DISABLED_FOR
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.refs import HELM_RELEASE, Ref
from webhook.needs.view import OverBudget, View
from webhook.policy.handover.uninstalls import (
    Ending,
    due_ending,
    ending_for,
    has_install_beside,
    refused_deletes,
)
from webhook.policy.verdict import Verdict
from webhook.postponed.checks import objection
from webhook.postponed.record import Postponed
from webhook.postponed.requests import send
from webhook.postponed.resends import request_at
from webhook.postponed.wanted import LateDelete
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.telemetry.log import log

# The time that a Helm gets to end an uninstall by itself, and the pause after a purge has failed.
PAUSE_SECONDS = 5.0
ENDING_FOLLOWS = (
    "  This fails the uninstall, which would wait for it in vain. pruneguard ends that, and Flux goes on."
)


async def will_end_uninstall(context: Context, verdict: Verdict, deadline: float) -> bool:
    """Whether a deferred delete can be denied, because the leader is going to end its uninstall.

    Also true if the leader has just done so, under a repeated uninstall that had read the release's record.
    """
    uninstall = verdict.flux_uninstall
    if uninstall is None or not (verdict.is_only_delayed or uninstall.is_handed_over or verdict.wait):
        return False
    if not context.settings.defer:
        return False
    graph, release, secret = context.graph, uninstall.release, newest_secret(uninstall.release)

    def has_to_run_its_course(view: View) -> bool:
        # A delayed object goes while Helm waits, unless an install adopts it first.
        is_brief = verdict.is_only_delayed and not has_install_beside(view, release)
        # The object of a refused delete that has been dropped stays, and keeps the purge back for good.
        refused = (LateDelete(view, Postponed.of(one), node) for one, node in refused_deletes(view, release))
        return is_brief or any(not one.state.goes_on for one in filter(None, map(objection, refused)))

    try:
        async with asyncio.timeout_at(deadline):
            if await with_view(context, has_to_run_its_course, deadline):
                return False
            await load_release_contents(context.cache, release.ref)  # a hurried review has not read them
            # A dry run asks both RBAC and the admission policies.
            if ending_for(graph, release) is Ending.PURGE:
                await context.api.delete(SECRETS, *secret.ref[1:], uid=secret.uid, dry_run=True)
                return True
            # Only now can the status show that this uninstall is a remediation, which Flux does not repeat.
            await context.cache.refresh([release.ref, *(one.ref for one in uninstall.installers)])
            if graph.get_same(release.ref, release.uid) is None:
                return True
            if ending_for(graph, release) is not Ending.SKIP_WAIT:
                return False
            for one in installers_of(graph, release.ref):
                await _disable_wait(context, one, release.uid, dry_run=True)
            return True
    except (ClusterError, OverBudget, TimeoutError) as error:
        if isinstance(error, ClusterError) and is_final(error):
            return False
        # If Flux repeats the uninstall, a needless denial costs only that.
        installations = (one.installation for one in uninstall.installers)
        is_repeated = all(one and one.would_repeat_uninstall for one in installations)
        return is_repeated and ending_for(graph, release) is Ending.PURGE


class Purges:
    """The leader's part: ends each failed uninstall that has nothing left to wait for."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # By the UID of a release's newest record: when its last object went, and when a purge failed.
        self._emptied_at: dict[str, float] = {}
        self._failed_at: dict[str, float] = {}
        self._requested: set[str] = set()  # those whose uninstall has been requested again, with no wait

    async def run_once(self) -> float | None:
        """Returns the seconds until the next pass is due, since no watch reports the end of a pause."""
        context, graph = self._context, self._context.graph
        is_on, installers = context.settings.defer and not context.switched_off, graph.of_kind(HELM_RELEASE)
        failed = (one for one in installers if one.installation and one.installation.has_failed_uninstall)
        releases = graph.find(set(filter(None, map(release_installed_by, failed)))) if is_on else []
        unfinished = {one.uid: one.ref for one in releases if one.deleting}
        for times in (self._emptied_at, self._failed_at):
            for uid in times.keys() - unfinished.keys():
                del times[uid]
        for uid, release in unfinished.items():
            try:
                await self._end(uid, release)
            except ApiError as error:
                self._failed_at[uid] = context.clock()
                log("purge-failed", logging.WARNING, release=str(release), cause=str(error))
        changed = [one for one in installers if one.installation and one.installation.wait_disabled_for]
        self._requested &= {one.installation.wait_disabled_for for one in changed if one.installation}
        for one in changed:
            await self._follow_repetition(one, is_on=is_on)
        return PAUSE_SECONDS if unfinished or changed else None

    async def _end(self, uid: str, release: Ref) -> None:
        context, ending = self._context, await self._due(uid, release)
        if ending is Ending.PURGE:
            await _purge(context, release)
        for one in installers_of(context.graph, release) if ending is Ending.SKIP_WAIT else ():
            if one.installation and not one.installation.disables_wait:
                await _disable_wait(context, one, uid)
                log("wait-disabled", root=str(one.ref), release=str(release))

    async def _follow_repetition(self, installer: Node, *, is_on: bool) -> None:
        """Cut Flux's backoff short once it has seen the changed spec, and undo the change afterwards.

        A pruneguard that has been switched off undoes it at once, since it may be about to be uninstalled.
        """
        context, own, ref = self._context, installer.installation, release_installed_by(installer)
        assert own
        release = context.graph.get(ref) if ref else None
        try:
            if not (is_on and release and release.deleting and release.uid == own.wait_disabled_for):
                await _disable_wait(context, installer, None)
            elif not (own.may_wait or release.uid in self._requested):
                await send(context, installer.ref, {}, Resend(request=request_at(context.clock())))
                self._requested.add(release.uid)
        except ApiError as error:
            log("purge-failed", logging.WARNING, root=str(installer.ref), cause=str(error))

    async def _due(self, uid: str, release: Ref) -> Ending | None:
        context, graph, now = self._context, self._context.graph, self._context.clock()
        if now < self._failed_at.get(uid, 0.0) + PAUSE_SECONDS:
            return None
        await load_release_contents(context.cache, release)
        if not (ending := await with_view(context, partial(due_ending, ref=release))):
            return None
        # Whichever Helm has deleted the last object is about to delete the records too, or to keep them.
        contents = graph.release_contents.get(release)
        is_empty = not (contents and graph.find(contents.members))
        return None if is_empty and now < self._emptied_at.setdefault(uid, now) + PAUSE_SECONDS else ending


async def _disable_wait(
    context: Context, installer: Node, release_uid: str | None, *, dry_run: bool = False
) -> None:
    """Have a HelmRelease uninstall that release without waiting. With None, undo that."""
    changes = {
        "metadata": {"uid": installer.uid, "annotations": {WAIT_DISABLED_FOR: release_uid}},
        "spec": {"uninstall": {"disableWait": True if release_uid else None}},
    }
    await context.api.patch(context.graph.kinds[HELM_RELEASE], *installer.ref[1:], changes, dry_run=dry_run)


async def _purge(context: Context, release: Ref) -> None:
    graph = context.graph
    await context.cache.refresh([release])
    records = (one for one in graph.linked(LinkType.RECORDS, release) if not one.deleting)
    secrets = {one: one.details.number for one in records if isinstance(one.details, Revision)}
    if not (await with_view(context, partial(due_ending, ref=release)) is Ending.PURGE and secrets):
        return
    # The newest goes last, so that the release is `uninstalling` for as long as anything is left of it.
    for secret in sorted(secrets, key=secrets.__getitem__):
        if not await context.api.delete(SECRETS, *secret.ref[1:], uid=secret.uid, version=secret.version):
            return  # Helm is at work on the release
    log("release-purged", release=str(release))
    for one in installers_of(graph, release):  # a remediation keeps its backoff, and counts its failures
        if (own := one.installation) and (own.repeats_uninstall or not own.has_failed_uninstall):
            await send(context, one.ref, {}, Resend(request=request_at(context.clock())))
