"""The leader's loop that takes back the TTL of a hook Job which has come to own data, such as a claim.

A Job owns nothing when it gets its TTL, so that cannot be known then.
"""

from webhook.graph.refs import JOB
from webhook.hooks.harden import without_added_ttl
from webhook.hooks.sweep.usage import owned_data
from webhook.runtime.context import Context
from webhook.runtime.loop import on_cluster_change
from webhook.telemetry.log import log


async def take_back_ttls(context: Context) -> None:
    graph, api = context.graph, context.api
    checked: set[tuple[str, int]] = set()  # each Job's UID and version

    async def take_back() -> float | None:
        owners = [job for job in graph.of_kind(JOB) if job.marks.hook and owned_data(graph, job)]
        checked.intersection_update((job.uid, job.version) for job in owners)
        for job in owners:
            if (job.uid, job.version) not in checked:
                body = await api.get(graph.kinds[JOB], job.ref.namespace, job.ref.name)
                if body and (patch := without_added_ttl(body)):
                    await api.patch(graph.kinds[JOB], job.ref.namespace, job.ref.name, patch)
                    log("ttl-taken-back", hook=str(job.ref))
                checked.add((job.uid, job.version))
        return None

    if not context.settings.audit_only:
        await on_cluster_change("hook-ttls", context, take_back)
