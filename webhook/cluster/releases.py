"""Reads Helm's release records from the API, and decodes them off the event loop."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from webhook.cluster.cache import Cache
from webhook.cluster.discovery import SECRETS
from webhook.deployers.helm.chart import POST_DELETE, PRE_DELETE, is_kept
from webhook.deployers.helm.documents import BadReleaseRecord
from webhook.deployers.helm.record import ReleaseRecord
from webhook.graph.fields import Json, text
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.records import ReleaseContents
from webhook.graph.refs import SECRET, Ref
from webhook.graph.releases import status_of, upgraded_revision
from webhook.profiles.metadata import metadata_node
from webhook.telemetry.log import log

T = TypeVar("T")

MAX_RELEASE_CONTENTS = 64
# The statuses of a release while Helm is working on it.
IN_FLIGHT = ("pending-install", "pending-upgrade", "pending-rollback", "uninstalling")

# Decoding a release record can take tens of megabytes, so at most two are decoded at a time.
_decoders = ThreadPoolExecutor(max_workers=2, thread_name_prefix="records")


async def read_release_record(cache: Cache, secret: Json, extract: Callable[[ReleaseRecord], T]) -> T:
    """Decode the release record in `secret` in a thread, and return what `extract` takes from it.

    Raises `BadReleaseRecord`.
    """
    data, namespace = text(secret, "data", "release"), text(secret, "metadata", "namespace")
    kinds = dict(cache.graph.kinds)
    return await asyncio.get_running_loop().run_in_executor(
        _decoders, lambda: extract(ReleaseRecord(data, namespace, kinds))
    )


async def fetch_release_record(cache: Cache, secret: Node, extract: Callable[[ReleaseRecord], T]) -> T | None:
    """Like `read_release_record`, but gets the Secret first. None if it is gone, replaced or corrupt."""
    body = await cache.api.get(SECRETS, secret.ref.namespace, secret.ref.name)
    if body is None or text(body, "metadata", "uid") != secret.uid:
        return None
    try:
        return await read_release_record(cache, body, extract)
    except BadReleaseRecord as error:
        log("release-record-skipped", logging.WARNING, secret=secret.ref.path, cause=str(error))
        return None


def newest_secret(release: Node) -> Node:
    """A node that identifies the Secret of a release's newest revision, by name and UID."""
    name = release.details.secret if isinstance(release.details, Revision) else ""
    return Node(Ref(SECRET, release.ref.namespace, name), release.uid)


async def load_release_contents(cache: Cache, release: Ref, keep: float = MAX_RELEASE_CONTENTS) -> None:
    """Add the newest release record, unless corrupt, to the last `keep` in `graph.release_contents`."""
    graph = cache.graph
    node, known = graph.get(release), graph.release_contents.get(release)
    if node is None or (known is not None and known.uid == node.uid):
        return

    def summarise(record: ReleaseRecord) -> ReleaseContents:
        chart = record.chart()
        has_pre = any(hook.runs and PRE_DELETE in hook.events for hook in chart.hooks)
        has_post = any(POST_DELETE in hook.events for hook in chart.hooks)
        members = frozenset(ref for ref, body in chart.objects.items() if not is_kept(body))
        kept = frozenset(chart.objects) - members
        before, after = chart.needed_at(PRE_DELETE), chart.needed_at(POST_DELETE)
        return ReleaseContents(node.uid, members, before, has_pre, kept, has_post, post_delete_needs=after)

    async def load() -> None:
        if contents := await fetch_release_record(cache, newest_secret(node), summarise):
            if status_of(node) == "pending-upgrade" and (base := upgraded_revision(graph, release)):
                before = await fetch_release_record(
                    cache, base, lambda record: frozenset(record.chart().objects)
                )
                contents = contents._replace(
                    dropped=(before or frozenset()) - contents.members - contents.kept
                )
            graph.release_contents.pop(release, None)
            graph.release_contents[release] = contents
            cache.changed.notify()
            while len(graph.release_contents) > keep:
                del graph.release_contents[next(iter(graph.release_contents))]

    # The load goes on if the review runs out of time, so that the next review has its result.
    await cache.shared_read(("manifest", node.uid), load, keep=False)


async def newest_release_secrets(cache: Cache, namespace: str = "", selector: str = "") -> dict[Ref, Node]:
    """For each release, the newest of its Secrets that match the label selector, read live."""
    labels = f"owner=helm,{selector}" if selector else "owner=helm"
    bodies = await cache.api.list_all(SECRETS, namespace, metadata_only=True, labels=labels)
    nodes = (metadata_node(SECRET, body) for body in bodies)
    revisions = sorted(((n.details, n) for n in nodes if isinstance(n.details, Revision)), key=lambda p: p[0])
    return {release: node for _, node in revisions for release in node.targets(LinkType.RECORDS)}


async def listed_by_other_releases(cache: Cache, release: Ref, hooks: set[Ref]) -> set[Ref]:
    """Those of `hooks` that another release in the namespace of `release` lists too.

    A release whose record cannot be read counts as listing them all.
    """
    shared: set[Ref] = set()
    for other, secret in (await newest_release_secrets(cache, release.namespace)).items():
        if other != release and status_of(secret) != "uninstalled":
            read = partial(
                fetch_release_record, cache, secret, lambda record: {hook.ref for hook in record.hooks}
            )
            listed = await cache.shared_read(("hooks", secret.uid, secret.version), read, keep=True)
            shared |= hooks if listed is None else hooks & listed
    return shared


class HookRun(NamedTuple):
    """A release whose record says that Helm is running a certain hook."""

    release: Ref
    secret: Node
    status: str  # of the release
    weight: int  # of the hook, in the release record


async def hook_runs(cache: Cache, hook: Ref, *, test: bool) -> list[HookRun]:
    """A `HookRun` for each release whose live record says that Helm is running this hook.

    The releases that are in flight are searched. `helm test` does not change a release's status, so for a
    test hook all releases in the hook's namespace are searched instead.
    """
    if not test:
        secrets = await newest_release_secrets(cache, selector=f"status in ({','.join(IN_FLIGHT)})")
    else:
        secrets = await newest_release_secrets(cache, hook.namespace) if hook.namespace else {}
    runs = []
    for release, secret in secrets.items():
        # A release can stay pending for months, and the review of every hook would decode its record again.
        read = partial(fetch_release_record, cache, secret, _running_in)
        running = await cache.shared_read(("running", secret.uid, secret.version), read, keep=True)
        if running and hook in running:
            runs.append(HookRun(release, secret, status_of(secret), running[hook]))
    return runs


def _running_in(record: ReleaseRecord) -> dict[Ref, int]:
    """The hooks marked as running, with their weights.

    An interrupted run leaves its mark, so several can be.
    """
    running = sorted((hook for hook in record.hooks if hook.running_since), key=lambda h: h.running_since)
    return {hook.ref: hook.weight for hook in running[-8:] if len("".join(hook.ref)) < 512}
