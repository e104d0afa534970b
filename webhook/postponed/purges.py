"""Ends helm-controller's uninstall at once, if it has left an object for a hand-over.

Told "not found", helm-controller would wait its whole timeout for the object to go, and nothing interrupts
that. A denial fails the uninstall before the wait, and after all of its other deletes. The leader then does
the one step that is left, and deletes the release's records. helm-controller takes a release with no record
to be uninstalled, whether it repeats the uninstall or, after a remediation, goes on to install.
"""

import asyncio
import logging
from functools import partial

from webhook.cluster.discovery import SECRETS
from webhook.cluster.errors import ApiError, ClusterError
from webhook.cluster.releases import load_release_contents, newest_secret
from webhook.deployers.flux.helm_controller import installers_of, release_installed_by
from webhook.deployers.follow_up import Resend
from webhook.graph.node import LinkType
from webhook.graph.refs import HELM_RELEASE, Ref
from webhook.needs.view import OverBudget
from webhook.policy.handover.uninstalls import has_install_beside, is_left_to_purge, may_purge
from webhook.policy.verdict import Verdict
from webhook.postponed.requests import send
from webhook.postponed.resends import request_at
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.telemetry.log import log

# The time that a Helm gets to end an uninstall by itself, and the pause after a purge has failed.
PAUSE_SECONDS = 5.0
PURGE_FOLLOWS = (
    "  This fails the uninstall, which would wait for it in vain. pruneguard ends that, and Flux goes on."
)


async def will_purge(context: Context, verdict: Verdict, deadline: float) -> bool:
    """Whether a deferred delete can be denied, because the leader is going to end its uninstall."""
    uninstall = verdict.flux_uninstall
    if uninstall is None or not (verdict.is_only_delayed or uninstall.is_handed_over or verdict.wait):
        return False
    if not context.settings.defer:
        return False
    release, secret = uninstall.release, newest_secret(uninstall.release)
    try:
        async with asyncio.timeout_at(deadline):
            # A delayed object goes while Helm waits, unless an install adopts it first.
            may_be_adopted = partial(has_install_beside, release=release)
            if verdict.is_only_delayed and not await with_view(context, may_be_adopted, deadline):
                return False
            await load_release_contents(context.cache, release.ref)  # a hurried review has not read them
            if not may_purge(context.graph, release):
                return False
            # A dry run asks both RBAC and the admission policies.
            return await context.api.delete(SECRETS, *secret.ref[1:], uid=secret.uid, dry_run=True)
    except (ClusterError, OverBudget, TimeoutError):
        return False


class Purges:
    """The leader's part: deletes the records of each failed uninstall that has nothing else left to do."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # By the UID of a release's newest record: when its last object went, and when a purge failed.
        self._emptied_at: dict[str, float] = {}
        self._failed_at: dict[str, float] = {}

    async def run_once(self) -> float | None:
        """Returns the seconds until the next pass is due, since no watch reports the end of a pause."""
        context, graph = self._context, self._context.graph
        if not context.settings.defer or context.switched_off or context.settings.audit_only:
            return None
        installers = graph.of_kind(HELM_RELEASE)
        failed = (one for one in installers if one.installation and one.installation.has_failed_uninstall)
        releases = graph.find(set(filter(None, map(release_installed_by, failed))))
        unfinished = {one.uid: one.ref for one in releases if one.deleting}
        for times in (self._emptied_at, self._failed_at):
            for uid in times.keys() - unfinished.keys():
                del times[uid]
        for uid, release in unfinished.items():
            try:
                if await self._is_due(uid, release):
                    await _purge(context, release)
            except ApiError as error:
                self._failed_at[uid] = context.clock()
                log("purge-failed", logging.WARNING, release=str(release), cause=str(error))
        return PAUSE_SECONDS if unfinished else None

    async def _is_due(self, uid: str, release: Ref) -> bool:
        context, graph, now = self._context, self._context.graph, self._context.clock()
        if now < self._failed_at.get(uid, 0.0) + PAUSE_SECONDS:
            return False
        await load_release_contents(context.cache, release)
        if not await with_view(context, partial(is_left_to_purge, ref=release)):
            return False
        # Whichever Helm has deleted the last object is about to delete the records too, or to keep them.
        contents = graph.release_contents.get(release)
        is_empty = not (contents and graph.find(contents.members))
        return not is_empty or now >= self._emptied_at.setdefault(uid, now) + PAUSE_SECONDS


async def _purge(context: Context, release: Ref) -> None:
    graph = context.graph
    await context.cache.refresh([release])
    secrets = [one for one in graph.linked(LinkType.RECORDS, release) if not one.deleting]
    is_due = await with_view(context, partial(is_left_to_purge, ref=release))
    if not (is_due and secrets):
        return
    # The newest goes last, so that the release is `uninstalling` for as long as anything is left of it.
    for secret in sorted(secrets, key=lambda one: (len(one.ref.name), one.ref.name)):
        if not await context.api.delete(SECRETS, *secret.ref[1:], uid=secret.uid, version=secret.version):
            return  # Helm is at work on the release
    log("release-purged", release=str(release))
    for one in installers_of(graph, release):  # a remediation keeps its backoff, and counts its failures
        if one.installation and one.installation.repeats_uninstall:
            await send(context, one.ref, {}, Resend(request=request_at(context.clock())))
