"""Builds the patches that have Argo CD refresh, go on with a sync, or send a prune again.

The policy `pruneguard-argocd` in the chart admits these patches and no others.
"""

from webhook.deployers.follow_up import Patch, Resend, SyncRequest
from webhook.formatting.text import timestamp as rfc3339
from webhook.graph.fields import Json, dig, items, mapping, text, timestamp
from webhook.graph.graph import Graph
from webhook.graph.progress import Progress
from webhook.profiles.argocd_status import (
    REFRESH,
    REQUESTED_AT,
    SET_REFRESH,
    generation_of,
    has_timed_out,
    last_operation,
    own_mark,
    sync_of,
)

_APPROVED = "argocd.argoproj.io/deletion-approved"


class ApplicationResender:
    """A sync sends a prune again. A deleted Application sends its deletes again at every refresh."""

    def progress(self, body: Json) -> Progress:
        sync = sync_of(body)
        return Progress(
            is_ready=False,  # no status says that a refused delete will not come again
            is_applying=False,
            has_open_request=sync.is_refresh_requested,
            has_failed=False,
            sync=sync,
        )

    def patches(self, graph: Graph, body: Json, resend: Resend) -> list[Patch]:
        if resend.sync:
            return [Patch(_start(graph, body, resend.sync))]
        return [Patch({"metadata": {"annotations": {REFRESH: "normal"}}})]


class SetResender:
    """A set deletes the Applications that it no longer generates whenever it is refreshed."""

    def progress(self, body: Json) -> Progress:
        generation = generation_of(body)
        return Progress(
            is_ready=not generation.has_failed,
            is_applying=False,
            has_open_request=generation.is_refresh_requested,
            has_failed=generation.has_failed,
        )

    def patches(self, graph: Graph, body: Json, resend: Resend) -> list[Patch]:
        return [Patch({"metadata": {"annotations": {SET_REFRESH: "true", REQUESTED_AT: resend.request}}})]


def _start(graph: Graph, body: Json, request: SyncRequest) -> Json:
    """The patch that runs the last sync again, at the revisions and sources that it has recorded.

    Those are what the user has synced. And an automated Application counts the revision of any sync as done,
    so a newer one would never be applied. The status is written as Argo CD's own retry writes it.
    """
    state, last = mapping(body, "status", "operationState"), last_operation(body)
    result = mapping(state, "syncResult")
    pinned = ("sources", "revisions") if items(result, "sources") else ("source", "revision")
    sync = mapping(last, "sync") | {key: result[key] for key in pinned} | {"prune": bool(request.sends)}
    # `Prune=confirm` takes an approval that is not older than the sync, and this is still that sync.
    is_approved = timestamp(body, "metadata", "annotations", _APPROVED) >= timestamp(state, "startedAt")
    started_at = text(state, "startedAt") if is_approved and not has_timed_out(state) else rfc3339(request.at)
    mark = own_mark(started_at)
    info = [one for one in items(last, "info") if text(one, "name") != mark["name"]]
    operation = last | {"sync": sync, "info": [*info, mark]}
    if request.sends and dig(last, "retry", "refresh") and not dig(last, "initiatedBy", "automated"):
        del operation["retry"]  # it would move on to the latest commit, which nobody has synced
    if request.is_selective:
        sync.pop("dryRun", None)
        operation.pop("retry", None)  # a retry would keep later commits waiting
        sync["resources"] = [
            {
                "group": graph.kinds[ref.kind].group,
                "kind": ref.short_kind,
                "namespace": ref.namespace,
                "name": ref.name,
            }
            for ref in request.sends
        ]
    running = {"phase": "Running", "startedAt": started_at, "operation": operation}
    return {
        "metadata": {"resourceVersion": text(body, "metadata", "resourceVersion")},
        "operation": _replacing(body.get("operation"), operation),
        "status": {"operationState": _replacing(state, running)},
    }


def _replacing(old: object, new: object) -> object:
    """The merge patch that turns `old` into `new`."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return dict.fromkeys(old) | {key: _replacing(old.get(key), value) for key, value in new.items()}
