"""Reading Helm's release records from the API."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from webhook.cluster.cache import Cache
from webhook.cluster.discovery import SECRETS
from webhook.graph.fields import Json, text
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.records import ReleaseContents
from webhook.graph.refs import SECRET, Ref
from webhook.graph.releases import status_of
from webhook.hooks.release.chart import PRE_DELETE, is_kept
from webhook.hooks.release.documents import BadRecord
from webhook.hooks.release.record import ReleaseRecord
from webhook.profiles.metadata import bare_node
from webhook.telemetry.log import log

T = TypeVar("T")

MAX_MANIFESTS = 64
MAX_REMEMBERED = 1024
IN_FLIGHT = ("pending-install", "pending-upgrade", "pending-rollback", "uninstalling")

# Each record that is being read may take tens of megabytes, so only two are at a time.
_decoders = ThreadPoolExecutor(max_workers=2, thread_name_prefix="records")
# Releases can stay pending for months, and each hook's review would read them all again.
_running: OrderedDict[tuple[str, int], dict[Ref, int]] = OrderedDict()


async def examine(cache: Cache, secret: Json, question: Callable[[ReleaseRecord], T]) -> T:
    """What `question` makes of a Secret's record, worked out off the event loop. Raises `BadRecord`."""
    data, namespace = text(secret, "data", "release"), text(secret, "metadata", "namespace")
    kinds = dict(cache.graph.kinds)
    return await asyncio.get_running_loop().run_in_executor(
        _decoders, lambda: question(ReleaseRecord(data, namespace, kinds))
    )


async def examine_live(cache: Cache, secret: Node, question: Callable[[ReleaseRecord], T]) -> T | None:
    """The same for a Secret that is read now. None if it has gone, been replaced, or is corrupt."""
    body = await cache.api.get(SECRETS, secret.ref.namespace, secret.ref.name)
    if body is None or text(body, "metadata", "uid") != secret.uid:
        return None
    try:
        return await examine(cache, body, question)
    except BadRecord as error:
        log("release-record-skipped", logging.WARNING, secret=secret.ref.path, cause=str(error))
        return None


def newest_secret(release: Node) -> Node:
    name = release.details.secret if isinstance(release.details, Revision) else ""
    return Node(Ref(SECRET, release.ref.namespace, name), release.uid)


async def load_manifest(cache: Cache, release: Ref) -> None:
    """Put what the release's newest record says in `graph.release_contents`, unless it is corrupt."""
    graph = cache.graph
    node, known = graph.get(release), graph.release_contents.get(release)
    if node is None or (known is not None and known.uid == node.uid):
        return

    def summarise(record: ReleaseRecord) -> ReleaseContents:
        chart = record.chart()
        has_pre_delete_hook = any(hook.runs and PRE_DELETE in hook.events for hook in chart.hooks)
        members = frozenset(ref for ref, body in chart.objects.items() if not is_kept(body))
        kept = frozenset(chart.objects) - members
        return ReleaseContents(node.uid, members, chart.pre_delete_needs(), has_pre_delete_hook, kept)

    async def load() -> None:
        if manifest := await examine_live(cache, newest_secret(node), summarise):
            graph.release_contents.pop(release, None)
            graph.release_contents[release] = manifest
            cache.changed.fire()
            while len(graph.release_contents) > MAX_MANIFESTS:
                del graph.release_contents[next(iter(graph.release_contents))]

    # The load outlasts a review that runs out of time, so that the next review has the manifest.
    await cache.shared_read(("manifest", node.uid), load, keep=False)


async def newest_records(cache: Cache, namespace: str = "", selector: str = "") -> dict[Ref, Node]:
    """For each release, the newest of its Secrets that match, read live."""
    labels = f"owner=helm,{selector}" if selector else "owner=helm"
    bodies = await cache.api.list_all(SECRETS, namespace, metadata_only=True, labels=labels)
    nodes = (bare_node(SECRET, body) for body in bodies)
    revisions = sorted(((n.details, n) for n in nodes if isinstance(n.details, Revision)), key=lambda p: p[0])
    return {release: node for _, node in revisions for release in node.targets(LinkType.RECORDS)}


async def listed_by_others(cache: Cache, release: Ref, hooks: set[Ref]) -> set[Ref]:
    """Those that another release in its namespace lists too. One that cannot be read may list them all."""
    shared: set[Ref] = set()
    for other, secret in (await newest_records(cache, release.namespace)).items():
        if other != release and status_of(secret) != "uninstalled":
            read = partial(examine_live, cache, secret, lambda record: {hook.ref for hook in record.hooks})
            listed = await cache.shared_read(("hooks", secret.uid, secret.version), read, keep=True)
            shared |= hooks if listed is None else hooks & listed
    return shared


class HookRun(NamedTuple):
    """Of a hook, by Helm."""

    release: Ref
    secret: Node
    status: str
    weight: int


async def runs_of(cache: Cache, hook: Ref, *, test: bool) -> list[HookRun]:
    """One for each release whose live record says that Helm is running this hook.

    `helm test` leaves the release's status alone, so a test is looked for among its neighbours instead.
    """
    if not test:
        records = await newest_records(cache, selector=f"status in ({','.join(IN_FLIGHT)})")
    else:
        records = await newest_records(cache, hook.namespace) if hook.namespace else {}
    runs = []
    for release, secret in records.items():
        running = await _running_hooks(cache, secret)
        if hook in running:
            runs.append(HookRun(release, secret, status_of(secret), running[hook]))
    return runs


async def _running_hooks(cache: Cache, secret: Node) -> dict[Ref, int]:
    key = (secret.uid, secret.version)
    found = _running.get(key)
    if found is None:
        _running[key] = found = await examine_live(cache, secret, _running_in) or {}
        if len(_running) > MAX_REMEMBERED:
            _running.popitem(last=False)
    return found


def _running_in(record: ReleaseRecord) -> dict[Ref, int]:
    """With their weights. An interrupted run leaves its hook marked, so there can be a few."""
    running = sorted((hook for hook in record.hooks if hook.running_since), key=lambda h: h.running_since)
    return {hook.ref: hook.weight for hook in running[-8:] if len("".join(hook.ref)) < 512}
