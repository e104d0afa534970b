"""The one object through which reviews and controllers reach the settings and the cluster."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from webhook.cluster.api import Api
from webhook.cluster.cache import Cache
from webhook.cluster.events import Events
from webhook.cluster.store import Store
from webhook.graph.graph import Graph
from webhook.graph.names import Mode
from webhook.graph.refs import VALIDATING_WEBHOOKS, Ref
from webhook.runtime.advice_given import AdviceGiven
from webhook.runtime.audit_buffer import AuditBuffer
from webhook.runtime.background import Background
from webhook.runtime.settings import Settings

REGISTRATION = Ref(VALIDATING_WEBHOOKS, "", "pruneguard")  # deleting it switches pruneguard off
# How many denials are confirmed by live reads at a time. In a burst the others wait, at worst until they are
# given from memory, and so add no load to a node or an API server that is already slow.
PARALLEL_DENIALS = 4


@dataclass(frozen=True)
class Context:
    """A server's settings, API client, cache, record store and Event writer. Tests pass their own clock."""

    settings: Settings
    api: Api
    cache: Cache
    store: Store
    events: Events
    clock: Callable[[], float] = time.time
    background: Background = field(default_factory=Background)
    audit: AuditBuffer = field(default_factory=AuditBuffer)
    advice_given: AdviceGiven = field(default_factory=AdviceGiven)
    denial_turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(PARALLEL_DENIALS))

    @property
    def graph(self) -> Graph:
        return self.cache.graph

    @property
    def ready(self) -> bool:
        """Whether the cluster's objects and pruneguard's records have both been listed once."""
        return self.cache.synced.is_set() and self.store.synced.is_set()

    async def until_ready(self) -> None:
        await self.cache.synced.wait()
        await self.store.synced.wait()

    @property
    def switched_off(self) -> str:
        """Why pruneguard deletes nothing in the whole cluster, or "" if it may."""
        if self.settings.audit_only:
            return "pruneguard runs with --audit-only"
        if self.graph.knows(REGISTRATION.kind) and self.graph.get(REGISTRATION) is None:
            return "pruneguard's webhook is not registered"
        return ""

    def effective_mode(self, mode: Mode | None) -> Mode:
        """The mode to act in: `--audit-only` turns enforce into audit, and no mode counts as off."""
        return Mode.AUDIT if mode is Mode.ENFORCE and self.settings.audit_only else mode or Mode.OFF
