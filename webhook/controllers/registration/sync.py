"""Keeps the two webhook configurations current: their paths, CA bundle, and the webhooks the server adds."""

import asyncio
import logging
import math

from webhook.cluster.discovery import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from webhook.cluster.errors import ClusterError
from webhook.controllers.certs.certificates import Certificates
from webhook.controllers.registration import webhooks
from webhook.controllers.registration.by_uid import Listed, listed_in, to_list, with_listed
from webhook.controllers.registration.webhooks import NAME, SERVER_OWNED, ExtraMatches
from webhook.graph.fields import Json, items, mapping
from webhook.graph.records import Observation, PruneTally
from webhook.needs.linked_namespaces import linked_namespaces
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.runtime.loop import on_change
from webhook.runtime.named_objects import NamedObjects
from webhook.telemetry import metrics
from webhook.telemetry.log import log

CONFLICT_TRIES = 5
# The pause between passes is short, because a Namespace that a chart creates has to be selected before the
# chart's operator starts to add finalizers.
PAUSE_SECONDS = 0.05
# Each change of a configuration has the API server compile its conditions again, so the list of protected
# objects is renewed at most this often.
LISTING_PAUSE_SECONDS = 1
_DEFINITIONS = {VALIDATING_WEBHOOKS: webhooks.validating, MUTATING_WEBHOOKS: webhooks.mutating}


async def register(context: Context, certs: Certificates) -> None:
    """Create both configurations for `--register-url`, or point them at it."""
    for configuration in _configurations(context, certs):
        await configuration.live.refresh()
        await configuration.sync(None, None)


async def keep_registered(context: Context, certs: Certificates) -> None:
    """The leader's loop that updates both configurations whenever the cluster or the certificate changes."""
    configurations = _configurations(context, certs)

    extra: ExtraMatches | None = None
    computed_for: object = None
    protected = _ProtectedObjects(context, configurations[0].live)

    async def sync() -> float | None:
        nonlocal extra, computed_for
        graph = context.graph
        state = (graph.structure_version, context.cache.catalog, tuple(graph.records.all(Observation)))
        if context.ready and state != computed_for:
            extra, computed_for = await _extra_matches(context), state
        again = await protected.update()
        for configuration in configurations:
            if configuration.live.known:
                await configuration.sync(extra, protected.listed)
        metrics.REGISTERED.set(not any(configuration.is_missing for configuration in configurations))
        return again

    async def wake_when_ready() -> None:
        await context.until_ready()
        context.cache.changed.notify()

    try:
        async with asyncio.TaskGroup() as group:
            for configuration in configurations:
                group.create_task(configuration.live.follow())
            group.create_task(wake_when_ready())
            await on_change("registration", context.cache.changed, sync, pause=PAUSE_SECONDS)
    finally:
        metrics.REGISTERED.set(0)


async def _extra_matches(context: Context) -> ExtraMatches:
    """Work out from the graph and the profiles what the installed webhooks do not match."""
    catalog, kinds = context.cache.catalog, context.graph.kinds
    found = await asyncio.to_thread(linked_namespaces, context.graph, catalog)
    served = (kinds[kind] for kind in catalog.root_kinds if kind in kinds)
    roots = frozenset(f"{kind.group}/{kind.plural}" for kind in served if kind.namespaced)
    system = (
        f"{kinds[ref.kind].group}/{kinds[ref.kind].plural}/{ref.name}"
        for ref in found.system_objects
        if ref.kind in kinds and ref.namespace != context.settings.namespace
    )
    return ExtraMatches(
        found.providers | found.inheriting,
        found.inheriting,
        roots.difference(webhooks.built_in_roots()),
        frozenset(sorted(system)[: webhooks.MAX_SYSTEM_OBJECTS]),
    )


class _ProtectedObjects:
    """Keeps current which objects the webhook that fails closed has to list by UID."""

    def __init__(self, context: Context, validating: NamedObjects) -> None:
        self.listed: Listed | None = None  # None until the graph is complete
        self._context, self._validating = context, validating
        self._computed_for: object = None
        self._computed_at = -math.inf

    async def update(self) -> float | None:
        """Work the list out again if it may have changed. Returns the seconds until that is next due."""
        context, graph, now = self._context, self._context.graph, self._context.clock()
        present = items(self._validating.get(NAME), "webhooks")
        if not (context.ready and present):
            return None
        before = self.listed or listed_in(present)
        refused = (frozenset(one.uid for one in graph.records.all_pending()), *graph.records.all(PruneTally))
        state = (graph.structure_version, context.cache.catalog, frozenset(graph.unread), refused)
        if state != self._computed_for or now >= before.next_expiry:
            if now < self._computed_at + LISTING_PAUSE_SECONDS:
                return self._computed_at + LISTING_PAUSE_SECONDS - now
            self.listed = listed = await with_view(context, lambda view: to_list(view, present, before))
            self._computed_for, self._computed_at = state, now
            if listed.left_out and not before.left_out:
                effect = "they can be deleted while no replica answers"
                log("protected-not-listed", logging.WARNING, objects=listed.left_out, effect=effect)
        next_expiry = (self.listed or before).next_expiry
        return next_expiry - now if next_expiry < math.inf else None


class _Configuration:
    """One of the two webhook configurations, validating or mutating."""

    def __init__(self, context: Context, certs: Certificates, live: NamedObjects) -> None:
        self._context, self._certs, self.live = context, certs, live
        self._logged_missing = False
        self._current_for: object = None  # the inputs with which it was last found to be as wanted

    @property
    def is_missing(self) -> bool:
        """A read-only installation has no mutating configuration. Its validating one has all the webhooks."""
        is_optional = self._context.settings.audit_only and self.live.kind == MUTATING_WEBHOOKS
        return self.live.get(NAME) is None and not is_optional

    async def sync(self, extra: ExtraMatches | None, listed: Listed | None) -> None:
        """Update the configuration if it differs from what is wanted, and retry on a conflict.

        `extra` and `listed` are None until the graph is complete. Until then, what the server has added
        stays as it is.
        """
        for _ in range(CONFLICT_TRIES):
            if await self._try_sync(extra, listed):
                return
        raise ClusterError(f"{self.live.kind.kind} {NAME} keeps being changed by someone else")

    async def _try_sync(self, extra: ExtraMatches | None, listed: Listed | None) -> bool:
        live, kind = self.live.get(NAME), self.live.kind
        if live is None and not self._context.settings.register_url:
            # Do not recreate it: deleting the configurations is how an administrator switches pruneguard off.
            if self.is_missing and not self._logged_missing:
                log("not-registered", logging.WARNING, kind=kind.kind, effect="its reviews do not arrive")
            self._logged_missing = True
            return True
        self._logged_missing = False
        certs = self._certs
        inputs = (live, extra, listed, certs.bundle, certs.path_secret.current, self._context.cache.catalog)
        if inputs == self._current_for:
            return True
        present = items(live, "webhooks")
        wanted = self._wanted(present, extra or webhooks.extra_matches_in(present))
        wanted = with_listed(wanted, listed or listed_in(present))
        by_name = {webhook["name"]: webhook for webhook in present}
        if len(wanted) == len(present) and all(_includes(by_name.get(one["name"]), one) for one in wanted):
            self._current_for = inputs
            return True
        # Write with an update, not a server-side apply. An apply could not remove a webhook once a CA
        # injector owns its caBundle. An update, too, makes pruneguard the field manager of only the fields
        # that it changes.
        if is_written := await self.live.write((live or {"metadata": {"name": NAME}}) | {"webhooks": wanted}):
            log("registered", kind=kind.kind, webhooks=[webhook["name"] for webhook in wanted])
        return is_written

    def _wanted(self, present: list[Json], extra: ExtraMatches) -> list[Json]:
        """The webhooks to register: the installed ones, then those that the server adds."""
        settings = self._context.settings
        if settings.register_url:
            installed = _DEFINITIONS[self.live.kind](
                settings.namespace,
                settings.failure_policy,
                audit_only=settings.audit_only,
                profile_kinds=self._context.cache.catalog.added_irreplaceable_kinds,
            )
        else:
            installed = [webhook for webhook in present if webhook["name"] not in SERVER_OWNED]
        installed = [webhook | {"clientConfig": self._client_config(webhook)} for webhook in installed]
        return [
            *installed,
            *webhooks.server_owned(installed, extra),
            *webhooks.for_own_namespace(installed, settings.namespace),
        ]

    def _client_config(self, webhook: Json) -> Json:
        """The webhook's `clientConfig`, with the secret path and the current CA bundle."""
        settings, config = self._context.settings, dict(mapping(webhook, "clientConfig"))
        route = webhooks.route_of(webhook)
        # When a webhook that fails closed does not answer, the API server quotes its URL to the client.
        # Protection always fails closed, and its reviews have no effects, so it gets no secret.
        path = (
            f"/{route}" if route == webhooks.PROTECT_ROUTE else f"/{route}/{self._certs.path_secret.current}"
        )
        service = mapping(config, "service")
        if settings.register_url:
            config["url"] = settings.register_url + path
        elif service:
            config["service"] = service | {"path": path}
        if self._certs.bundle and (settings.register_url or not settings.external_certificate):
            config["caBundle"] = self._certs.bundle
        return config


def _configurations(context: Context, certs: Certificates) -> list[_Configuration]:
    changed = context.cache.changed.notify
    return [
        _Configuration(context, certs, NamedObjects(context, kind, {NAME}, changed)) for kind in _DEFINITIONS
    ]


def _includes(live: object, wanted: object) -> bool:
    """Whether `live` has all that `wanted` has. It may have more, because the API server adds defaults."""
    if isinstance(live, dict) and isinstance(wanted, dict):
        return all(_includes(live.get(key), value) for key, value in wanted.items())
    return live == wanted
