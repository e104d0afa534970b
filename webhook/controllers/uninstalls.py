"""Recording an uninstall as it begins: afterwards, neither its record nor its Pods are there to ask."""

from typing import TypeVar

from webhook.cluster.discovery import LEASES, SECRETS
from webhook.cluster.errors import ApiError
from webhook.cluster.releases import examine
from webhook.controllers.context import Context
from webhook.graph.fields import text
from webhook.graph.names import Mode
from webhook.graph.node import Node, Revision, Tie
from webhook.graph.records import Uninstall
from webhook.graph.refs import SECRET, Ref
from webhook.hooks.documents import BadRecord
from webhook.hooks.holders import MAX_RECORDED, pods_of
from webhook.hooks.orphans import read_lease
from webhook.hooks.record import ReleaseRecord
from webhook.profiles.metadata import bare_node

T = TypeVar("T")

# Helm saves the record again for each hook of one attempt.
SAME_ATTEMPT_SECONDS = 10


async def note_uninstall(context: Context, secret: Node, user: str, mode: Mode) -> None:
    """Only the user is taken from the review, and only if the live Secret is the one that it shows."""
    now, known = context.clock(), context.graph.records.get(Uninstall, secret.uid)
    if known is not None and known.user == user and now - known.at < SAME_ATTEMPT_SECONDS:
        return
    body = await context.api.get(SECRETS, secret.ref.namespace, secret.ref.name)
    if body is None or text(body, "metadata", "uid") != secret.uid:
        return
    live = bare_node(SECRET, body)
    if not isinstance(live.facts, Revision):
        return
    [release] = live.targets(Tie.RECORDS)
    try:
        hooks = await examine(context.mirror, body, _hooks_of)
    except BadRecord:
        hooks = ()
    pods, makers = pods_of(context.graph, release)

    leases = await _leases_of(context, release.namespace, pods)

    def merged(earlier: Uninstall | None) -> Uninstall:
        # An earlier attempt may have deleted the Pods' owners, and with them every trace of whose they are.
        return Uninstall(
            release,
            live.uid,
            user,
            now,
            pods=_union(pods, earlier.pods if earlier else ()),
            hooks=hooks,
            pod_makers=_union(makers, earlier.pod_makers if earlier else ()),
            leases=_union(leases, earlier.leases if earlier else ()),
            enforced=mode is Mode.ENFORCE,
        )

    await context.store.update(Uninstall, live.uid, merged)


async def _leases_of(context: Context, namespace: str, pods: tuple[Ref, ...]) -> tuple[str, ...]:
    names = {pod.name for pod in pods if pod.namespace == namespace}
    try:
        bodies = await context.api.list_all(LEASES, namespace) if names else []
    except ApiError:  # the sweep says so
        return ()
    return tuple(lease.uid for lease in map(read_lease, bodies) if lease.holder in names)


def _hooks_of(record: ReleaseRecord) -> tuple[Ref, ...]:
    return tuple(dict.fromkeys(hook.ref for hook in record.hooks if len("".join(hook.ref)) < 512))


def _union(new: tuple[T, ...], old: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(new + old))[:MAX_RECORDED]
