"""What reviews of hooks and release records share: a namespace's mode and options, and how to report."""

import logging
from contextlib import suppress

from webhook.audit.log import AuditOutcome
from webhook.cluster.discovery import NAMESPACES
from webhook.cluster.errors import ClusterError
from webhook.graph.modes import namespace_mode, opted_in
from webhook.graph.names import Mode
from webhook.graph.refs import Ref, namespace_ref
from webhook.hooks.options import HardeningOptions
from webhook.runtime.context import Context
from webhook.telemetry.log import log


async def current_mode(context: Context, namespace: str) -> Mode:
    """The namespace's effective mode, read live unless the graph shows that it has opted in.

    A namespace is often created or labelled just before an install, so the watch may be behind.
    """
    if namespace and not opted_in(namespace_mode(context.graph, namespace)):
        with suppress(ClusterError):
            await context.cache.refresh([namespace_ref(namespace)])
    return context.effective_mode(namespace_mode(context.graph, namespace))


async def hardening_options_in(context: Context, namespace: str) -> HardeningOptions:
    """The server's defaults, overridden by the Namespace's annotations.

    The Namespace is read live, because the graph keeps no annotations.
    """
    defaults = HardeningOptions(context.settings.hook_ttl_seconds, context.settings.hook_deadline_seconds)
    body = await context.api.get(NAMESPACES, "", namespace, metadata_only=True)
    return defaults.overridden_by({**body, "kind": "Namespace"}) if body else defaults


def report(context: Context, about: Ref, mode: Mode, reason: str, message: str) -> None:
    """Put a message in the log, an Event and the audit log: a controller that runs Helm shows no warnings."""
    log("hook-report", logging.WARNING, reason=reason, object=str(about), mode=mode, message=message)
    context.events.emit(about, "", reason, f"audit: {message}" if mode is Mode.AUDIT else message)
    context.audit.note(AuditOutcome.HOOK_FINDING, about, "", message, context.clock())
