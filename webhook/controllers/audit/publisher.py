"""The leader's loop that publishes the audit log as PolicyReports, where their CRDs are installed."""

import asyncio

from webhook.audit.policy_reports import reports_by_namespace
from webhook.controllers.registration.webhooks import NAME
from webhook.graph.fields import Json, mapping, text
from webhook.graph.node import Node
from webhook.graph.refs import CLUSTER_POLICY_REPORT, POLICY_REPORT, ApiKind
from webhook.runtime.context import REGISTRATION, Context
from webhook.runtime.loop import on_cluster_change

_MANAGED_BY = "app.kubernetes.io/managed-by"


async def publish_policy_reports(context: Context) -> None:
    """Keep the PolicyReports equal to the audit log, until cancelled. Only a change causes a write."""
    published: object = None

    async def publish() -> float | None:
        nonlocal published
        graph = context.graph
        kinds = [graph.kinds[kind] for kind in (POLICY_REPORT, CLUSTER_POLICY_REPORT) if kind in graph.kinds]
        owner = graph.get(REGISTRATION)
        if not kinds or owner is None:
            published = None
        elif published != (
            wanted := (reports := reports_by_namespace(graph, context.clock()), kinds, owner.uid)
        ):
            for kind in kinds:
                of_kind = {home: one for home, one in reports.items() if bool(home) == kind.namespaced}
                await _sync(context, kind, of_kind, owner)
            published = wanted
        return None

    if context.settings.policy_reports:
        await on_cluster_change("policy-reports", context, publish)


async def _sync(context: Context, kind: ApiKind, wanted: dict[str, Json], owner: Node) -> None:
    """Create, replace and delete the reports of one kind. A namespace that fails does not stop the others."""
    api = context.api
    listed = await api.list_all(kind, labels=f"{_MANAGED_BY}={NAME}")
    live = {text(one, "metadata", "namespace"): one for one in listed if one["metadata"]["name"] == NAME}
    # With the webhook configuration as their owner, the reports go when pruneguard is uninstalled.
    owned = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": owner.ref.short_kind, "name": NAME}
    marks = {"labels": {_MANAGED_BY: NAME}, "ownerReferences": [owned | {"uid": owner.uid}]}

    async def sync_one(namespace: str) -> None:
        old, report = live.get(namespace), wanted.get(namespace)
        if report is None:
            await api.delete(kind, namespace, NAME, uid=text(old, "metadata", "uid"))
        elif old is None:
            await api.create(kind, report | {"metadata": {"name": NAME, "namespace": namespace} | marks})
        elif (new := old | report | {"metadata": mapping(old, "metadata") | marks}) != old:
            await api.replace(kind, new)

    for outcome in await asyncio.gather(*map(sync_one, live.keys() | wanted.keys()), return_exceptions=True):
        if outcome is not None:
            raise outcome
