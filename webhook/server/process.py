"""Starts the parts of a server in order, and stops them on a signal."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from webhook import __version__
from webhook.admission.router import Router
from webhook.cluster.api import Api
from webhook.cluster.cache import Cache
from webhook.cluster.errors import ClusterError
from webhook.cluster.events import Events
from webhook.cluster.store import Store
from webhook.controllers.audit.labels import follow_labels
from webhook.controllers.audit.losses import follow_losses
from webhook.controllers.audit.publisher import publish_policy_reports
from webhook.controllers.audit.writer import keep_audit_log, store_audit_log
from webhook.controllers.certs.certificates import Certificates
from webhook.controllers.hook_ttls import take_back_ttls
from webhook.controllers.housekeeping import count_awaited_confirmations, run_housekeeping
from webhook.controllers.leader import LeaderLoop, run_as_leader
from webhook.controllers.mass_prunes import follow_mass_prunes
from webhook.controllers.ownership import read_owner_config_map
from webhook.controllers.profile_reload import follow_profiles
from webhook.controllers.registration.sync import keep_registered, register
from webhook.controllers.stranded import count_stranded
from webhook.controllers.sweep.loop import sweep
from webhook.controllers.volumes.loop import follow_kept_volumes
from webhook.postponed.loop import follow_postponed_deletes
from webhook.profiles.catalog import Catalog
from webhook.profiles.loading import load_strictly
from webhook.runtime.context import Context
from webhook.runtime.settings import Settings
from webhook.server.app import App
from webhook.server.listener import Listener, bind
from webhook.server.tls import ServingContext
from webhook.telemetry import metrics
from webhook.telemetry.log import log, start_logging

# How long a server that is stopping waits for its audit log to be stored, and then for its other records.
# The chart's grace period covers both.
AUDIT_WRITE_SECONDS, LAST_WRITE_SECONDS = 3, 12
# Only the leader runs these, beside the loops for the certificate and the registration.
_LEADER_LOOPS = (
    follow_postponed_deletes,
    sweep,
    run_housekeeping,
    count_stranded,
    count_awaited_confirmations,
    publish_policy_reports,
    follow_labels,
    follow_losses,
    follow_mass_prunes,
    take_back_ttls,
    follow_kept_volumes,
)


async def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. An error that prevents start-up is raised before anything is logged."""
    profiles = load_strictly(settings.profiles)
    start_logging()
    with bind(settings.listen) as listening:
        async with Api.connect(settings.kubeconfig) as api:
            cache = Cache(api, Catalog(profiles.flattened()), settings.watch_seconds)
            store = Store(api, settings.namespace, cache.graph.records, cache.changed, settings.watch_seconds)
            events = Events(api, settings.namespace, cache.graph.kinds, cache.graph.is_terminating)
            context = Context(settings, api, cache, store, events)
            ownership = await read_owner_config_map(context)
            certs = Certificates(context)
            await certs.start()
            if settings.register_url:
                await register(context, certs)
            loops = [
                cache.follow(),
                store.follow(),
                context.events.run(),
                certs.follow(),
                keep_audit_log(context),
                _announce_ready(context),
            ]
            if ownership:
                loops.append(ownership.follow())
            if settings.profiles:
                loops.append(follow_profiles(cache, settings.profiles, profiles))
            await _serve_until_stopped(context, certs, listening, loops)


async def _serve_until_stopped(
    context: Context, certs: Certificates, listening: socket.socket, loops: list[Coroutine[Any, Any, None]]
) -> None:
    """Run the listener, this replica's `loops` and the leader election. On a signal, drain and stop."""
    app = App(Router(context), certs.path_secret, lambda: context.ready)
    listener = Listener(app, ServingContext(certs).context)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    leader_loops: list[LeaderLoop] = [certs.rotate, partial(keep_registered, context, certs)]
    leader_loops += [partial(loop, context) for loop in _LEADER_LOOPS]
    try:
        async with asyncio.TaskGroup() as group:
            background = [group.create_task(loop) for loop in loops]
            leading = group.create_task(run_as_leader(context, leader_loops))
            serving = group.create_task(listener.serve([listening]))
            await stop.wait()
            log("stopping")
            app.draining = True
            leading.cancel()
            # The API server goes on sending reviews until it sees that this Pod has left the Service.
            await asyncio.sleep(context.settings.shutdown_seconds)
            listener.should_exit = True
            await serving
            await _store_the_rest(context)
            for task in background:
                task.cancel()
    except* ClusterError as errors:
        raise errors.exceptions[0] from None


async def _store_the_rest(context: Context) -> None:
    """Store what only this replica knows. A record that cannot be stored in time is logged whole."""
    audit = context.background.start(store_audit_log(context), "audit-not-stored")
    await asyncio.wait([audit], timeout=AUDIT_WRITE_SECONDS)
    with suppress(TimeoutError):
        await asyncio.wait_for(context.store.flush(), LAST_WRITE_SECONDS)
    for record in context.store.unstored:
        log("record-lost", logging.ERROR, record=repr(record))


async def _announce_ready(context: Context) -> None:
    """Export the readiness metrics. Once the cluster has been read, tune Python and log `ready`."""
    metrics.READY.set_function(lambda: context.ready)
    metrics.OBJECTS.set_function(lambda: len(context.graph))
    metrics.UNREADABLE_RECORDS.set_function(lambda: len(context.graph.records.unreadable))
    state, essential = context.cache.sync_state, context.cache.essential_kinds
    metrics.UNREAD_KINDS.set_function(lambda: len(state.unlistable))
    metrics.STALE_KINDS.labels("true").set_function(lambda: len(state.stale & essential()))
    metrics.STALE_KINDS.labels("false").set_function(lambda: len(state.stale - essential()))
    await context.until_ready()
    # Python's garbage collector would otherwise walk the whole graph now and then, delaying a review.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    # While a large verdict runs in a thread, this is how long other reviews wait for the GIL.
    sys.setswitchinterval(0.001)
    log("ready", version=__version__, objects=len(context.graph), audit_only=context.settings.audit_only)
