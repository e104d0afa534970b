"""One reading of a cluster, with the user's own rights."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from webhook.cli.exits import BadInput, Refused
from webhook.cli.options import Source
from webhook.cli.targets import resolve, split_target
from webhook.cluster.api import Api
from webhook.cluster.cache import Cache
from webhook.cluster.discovery import NAMESPACES, discover
from webhook.cluster.errors import ApiError
from webhook.cluster.releases import load_release_contents
from webhook.cluster.store import Store
from webhook.deployers.lookup import is_api_object, stored_kind
from webhook.graph.fields import Json, is_true
from webhook.graph.graph import Graph
from webhook.graph.node import Node, Selector
from webhook.graph.refs import NAMESPACE, POD, RELEASE, UNINDEXED, Ref, namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.view import View
from webhook.planning.partial_view import Unread
from webhook.planning.plan import Plan
from webhook.profiles.catalog import Catalog
from webhook.runtime.context import REGISTRATION


def connect(source: Source) -> AbstractAsyncContextManager[Api]:
    return Api.connect(source.kubeconfig, source.context)


@asynccontextmanager
async def reconnect(source: Source, host: str) -> AsyncIterator[Api]:
    """Connect again once the user has agreed to a change on `host`. Raises `Refused` for any other host."""
    async with connect(source) as api:
        if api.credentials.host != host:
            raise Refused(f"the kubeconfig no longer points to {host}")
        yield api


async def locate(api: Api, source: Source, words: Sequence[str]) -> Ref:
    """The object that the command line's KIND/NAME means in this cluster. It may not exist."""
    word, name = split_target(words)
    return resolve(await discover(api), word, name, source.namespace or api.credentials.namespace)


def not_found(ref: Ref) -> BadInput:
    return BadInput(f"{ref} does not exist")


@dataclass
class Snapshot:
    """A graph that is filled once, by lists, for a command. It notes what the user may not read."""

    cache: Cache
    namespace: str  # the namespace that the command is asked about
    own_namespace: str  # pruneguard's
    # Each kind that the user could list only in `namespace`, paired with that namespace.
    listed_in: set[tuple[str, str]] = field(default_factory=set)
    # The releases whose release records could not be read, and why.
    unread_releases: dict[Ref, str] = field(default_factory=dict)
    may_read_records: bool = True  # whether the user may read pruneguard's records; tenants usually may not

    @classmethod
    async def take(cls, api: Api, source: Source, catalog: Catalog, about: Ref | None = None) -> Self:
        """List every kind. What the user may not list everywhere is listed in the namespace of `about`."""
        own = about and (about.name if about.kind == NAMESPACE else about.namespace)
        snapshot = cls(
            Cache(api, catalog), own or source.namespace or api.credentials.namespace, source.own_namespace
        )
        cache = snapshot.cache
        await cache.load()
        await asyncio.gather(*map(snapshot._list_in_namespace, snapshot.unread))
        try:
            await Store(api, source.own_namespace, cache.graph.records, cache.changed).refresh()
        except ApiError:
            snapshot.may_read_records = False
        return snapshot

    async def _list_in_namespace(self, name: str) -> None:
        api, kind = self.cache.api, self.graph.kinds[name]
        with suppress(ApiError):
            if kind.namespaced:
                needs_body = self.cache.reads_body(kind)
                bodies = await api.list_all(kind, self.namespace, metadata_only=not needs_body)
                self.listed_in.add((name, self.namespace))
            else:
                body = await api.get(NAMESPACES, "", self.namespace) if name == NAMESPACE else None
                bodies = [body] if body else []
            for one in bodies:
                self.graph.put(self.cache.node(name, one))

    @property
    def graph(self) -> Graph:
        return self.cache.graph

    @property
    def unread(self) -> list[str]:
        """The kinds that belong in the graph, but could not be listed in all namespaces."""
        return sorted(self.graph.unread.keys() - UNINDEXED)

    @property
    def webhook_registered(self) -> bool | None:
        """Whether pruneguard's webhook is registered. None if the user may not see that."""
        return self.graph.get(REGISTRATION) is not None if self.graph.knows(REGISTRATION.kind) else None

    def check_overview(self, only: str | None) -> None:
        """For a report on the whole cluster or one namespace: raise if there is nothing to report on."""
        graph = self.graph
        if not len(graph):
            raise ApiError(403, f"you may list nothing, not even in namespace {self.namespace}")
        if only and graph.knows(NAMESPACE) and graph.get(namespace_ref(only)) is None:
            raise not_found(namespace_ref(only))

    def view(self, *, enforce_all: bool = False) -> View:
        return View(
            self.graph,
            self.cache.catalog,
            time.time(),
            enforce_all=enforce_all,
            own_namespace=self.own_namespace,
            listed_in=frozenset(self.listed_in),
            keeps_volumes=bool(self.webhook_registered),
        )

    async def find(self, ref: Ref) -> Node | None:
        """The object's node, read singly if its kind was not listed. Raises if the user may not read it."""
        graph, api = self.graph, self.cache.api
        if graph.get(ref) is None:
            stored_as = stored_kind(ref)
            was_listed = graph.knows(stored_as) or (stored_as, ref.namespace) in self.listed_in
            if not is_api_object(ref) and not was_listed:
                raise BadInput(f"cannot read {ref}: {graph.unread[stored_as]}")
            if ref.kind in graph.unread:
                needs_body = self.cache.reads_body(graph.kinds[ref.kind])
                if body := await api.get(graph.kinds[ref.kind], *ref[1:], metadata_only=not needs_body):
                    graph.put(self.cache.node(ref.kind, body))
        return graph.get(ref)

    async def list_unindexed(self, kind: str) -> list[Json]:
        """The objects of a kind that the graph leaves out: in all namespaces, else in this one, else none."""
        for namespace in ("", self.namespace):
            with suppress(ApiError):
                return await self.cache.api.list_all(self.graph.kinds[kind], namespace)
        return []

    async def has_ready_pod(self, service: Ref) -> bool | None:
        """Whether a Service selects a ready Pod. None if it is not in the graph, or has no selector."""
        node = self.graph.get(service)
        if not (node and isinstance(node.details, Selector) and node.details.labels):
            return None
        labels = ",".join(map("=".join, node.details.labels))
        pods = await self.cache.api.list_all(self.graph.kinds[POD], service.namespace, labels=labels)
        return any(is_true(pod, "Ready") for pod in pods)

    async def read_releases_under(self, root: Node) -> None:
        """Read the release records in the root's cascade: only they say what an uninstall deletes."""
        await self.read_releases(ref for ref in Cascade(self.view(), root).nodes if not is_api_object(ref))

    async def read_releases(self, releases: Iterable[Ref]) -> bool:
        """Read the release records of these releases. False if there was no new one to try."""
        known = self.graph.release_contents
        new = set(releases) - known.keys() - self.unread_releases.keys()
        for ref in sorted(new):
            try:
                await load_release_contents(self.cache, ref, keep=math.inf)
                if ref not in known:
                    self.unread_releases[ref] = "its record is corrupt"
            except ApiError as error:
                self.unread_releases[ref] = str(error)
        return bool(new)

    def plan_of(self, root: Node) -> Plan:
        """The plan for a root, from what has been read so far."""
        unread = Unread(frozenset(self.unread), frozenset(self.unread_releases))
        return Plan(self.view(enforce_all=True), root, unread)

    async def plan(self, ref: Ref) -> Plan | None:
        """The plan for an object, with every release record that matters read. None if it does not exist."""
        root = await self.find(ref)
        if root is None:
            return None
        await self.read_releases_under(root)
        # Reading a release record can change the plan: a step may then delete the HelmRelease or App that
        # installs the release. That may take further releases, so repeat until there is no new one.
        while True:
            plan = self.plan_of(root)
            releases = plan.verdict.needs.ancestry.releases_above(step.node for step in plan.steps)
            releases |= {one for one in plan.taken if not is_api_object(one)}
            if not await self.read_releases(releases):
                return plan

    def partial(self) -> list[Json]:
        """What could not be read and why, as `-o json` gives it under `partial`."""
        releases = [f"{ref}: {cause}" for ref, cause in self.unread_releases.items()]
        return [
            {
                "kind": kind,
                "cause": self.graph.unread[kind],
                "listedIn": self.namespace if (kind, self.namespace) in self.listed_in else None,
            }
            for kind in self.unread
        ] + [{"kind": RELEASE, "cause": cause, "listedIn": None} for cause in releases]
