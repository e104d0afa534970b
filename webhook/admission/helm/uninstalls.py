"""Records a Helm uninstall as it begins, while the release record and the Pods can still be read."""

import asyncio
from typing import TypeVar

from msgspec.structs import replace

from webhook.cluster.discovery import LEASES
from webhook.cluster.errors import ApiError
from webhook.cluster.releases import read_release_record
from webhook.deployers.helm.documents import BadReleaseRecord
from webhook.deployers.helm.record import ReleaseRecord
from webhook.diagnosis.leftovers.orphans import read_lease
from webhook.graph.fields import Json
from webhook.graph.modes import namespace_mode
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Revision
from webhook.graph.records import Identity, Uninstall
from webhook.graph.refs import SECRET, Ref
from webhook.hooks.sweep.release_pods import MAX_RECORDED, pods_of
from webhook.profiles.metadata import metadata_node
from webhook.runtime.context import Context

T = TypeVar("T")

# Helm saves the release record again for each hook. Saves within this time count as one attempt.
SAME_ATTEMPT_SECONDS = 10


async def record_uninstall(context: Context, body: Json, user: Identity) -> None:
    """Store the release's hooks, Pods and Leases for the sweep. `body` is the release's Secret.

    Helm cannot begin its deletes until this returns, so it waits for only one round trip to the API server.
    """
    secret = metadata_node(SECRET, body)
    now, known = context.clock(), context.graph.records.get(Uninstall, secret.uid)
    is_recorded = known is not None and known.user == user.name and now - known.at < SAME_ATTEMPT_SECONDS
    if is_recorded or not isinstance(secret.details, Revision):
        return
    [release] = secret.targets(LinkType.RECORDS)
    try:
        hooks = await read_release_record(context.cache, body, _hooks_of)
    except BadReleaseRecord:
        hooks = ()
    pods, makers = pods_of(context.graph, release)

    def merged_with(earlier: Uninstall | None) -> Uninstall:
        # Keep what an earlier attempt recorded. It may have deleted the Pods' owners, which are the only link
        # from the Pods to the release.
        return Uninstall(
            release,
            secret.uid,
            user.name,
            now,
            pods=_union(pods, earlier.pods if earlier else ()),
            hooks=hooks,
            pod_makers=_union(makers, earlier.pod_makers if earlier else ()),
            leases=earlier.leases if earlier else (),
            enforced=context.effective_mode(namespace_mode(context.graph, release.namespace)) is Mode.ENFORCE,
            identity=user,
        )

    # List the Leases now, while the Pods still hold them. They are added to the record in the background.
    _, leases = await asyncio.gather(
        context.store.update(Uninstall, secret.uid, merged_with), _leases_of(context, release.namespace, pods)
    )
    if leases:
        add_leases = context.store.update(
            Uninstall, secret.uid, lambda live: live and replace(live, leases=_union(leases, live.leases))
        )
        context.background.start(add_leases, "uninstall-unrecorded", secret=secret.ref.path)


async def _leases_of(context: Context, namespace: str, pods: tuple[Ref, ...]) -> tuple[str, ...]:
    """The UIDs of the Leases that these Pods hold."""
    names = {pod.name for pod in pods if pod.namespace == namespace}
    try:
        bodies = await context.api.list_all(LEASES, namespace) if names else []
    except ApiError:  # the sweep reports it if Leases cannot be listed
        return ()
    return tuple(lease.uid for lease in map(read_lease, bodies) if lease.holder in names)


def _hooks_of(record: ReleaseRecord) -> tuple[Ref, ...]:
    """The release's hooks, less any whose name is too long to be real: they must fit in a ConfigMap."""
    return tuple(dict.fromkeys(hook.ref for hook in record.hooks if len("".join(hook.ref)) < 512))


def _union(new: tuple[T, ...], old: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(new + old))[:MAX_RECORDED]
