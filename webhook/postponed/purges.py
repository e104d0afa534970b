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
from webhook.policy.handover.uninstalls import is_left_to_purge, may_purge
from webhook.policy.verdict import Verdict
from webhook.postponed.requests import send
from webhook.postponed.resends import request_at
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.telemetry.log import log

PURGE_FOLLOWS = (
    "  This fails the uninstall, which would wait for it in vain. pruneguard ends that, and Flux goes on."
)


async def will_purge(context: Context, verdict: Verdict, deadline: float) -> bool:
    """Whether a deferred delete can be denied, because the leader is going to end its uninstall."""
    uninstall = verdict.flux_uninstall
    if uninstall is None or verdict.is_only_delayed or not (uninstall.is_handed_over or verdict.wait):
        return False
    if not (context.settings.defer and may_purge(context.graph, uninstall.release)):
        return False
    secret = newest_secret(uninstall.release)
    try:
        async with asyncio.timeout_at(deadline):  # a dry run asks both RBAC and the admission policies
            return await context.api.delete(SECRETS, *secret.ref[1:], uid=secret.uid, dry_run=True)
    except (ClusterError, TimeoutError):
        return False


async def purge_failed_uninstalls(context: Context) -> None:
    graph, installers = context.graph, context.graph.of_kind(HELM_RELEASE)
    failed = (one for one in installers if one.installation and one.installation.has_failed_uninstall)
    for release in graph.find(set(filter(None, map(release_installed_by, failed)))):
        try:
            if release.deleting:
                await _purge(context, release.ref)
        except ApiError as error:
            log("purge-failed", logging.WARNING, release=str(release.ref), cause=str(error))


async def _purge(context: Context, release: Ref) -> None:
    graph, is_due = context.graph, partial(is_left_to_purge, ref=release)
    await load_release_contents(context.cache, release)
    if not await with_view(context, is_due):
        return
    await context.cache.refresh([release])
    secrets = graph.linked(LinkType.RECORDS, release)
    if await with_view(context, is_due):
        # The newest goes last, so that the release is `uninstalling` for as long as anything is left of it.
        for secret in sorted(secrets, key=lambda one: (len(one.ref.name), one.ref.name)):
            await context.api.delete(SECRETS, *secret.ref[1:], uid=secret.uid)
        log("release-purged", release=str(release))
        for one in installers_of(graph, release):  # a remediation keeps its backoff, and counts its failures
            if one.installation and one.installation.repeats_uninstall:
                await send(context, one.ref, {}, Resend(request=request_at(context.clock())))
