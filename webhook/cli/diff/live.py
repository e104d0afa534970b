"""Makes the prediction of `diff --live`, from Git and one reading of the cluster."""

import asyncio

from webhook.cli.diff.collect import DiffArguments
from webhook.cli.exits import BadInput
from webhook.cli.snapshot import Snapshot, connect
from webhook.diff.predict.live import Live, reading
from webhook.diff.predict.predict import predict
from webhook.diff.predict.report import Report
from webhook.diff.render.documents import ref_of
from webhook.diff.render.tree import DEFAULT_SOURCES
from webhook.formatting.text import listing
from webhook.graph.node import Node
from webhook.graph.refs import KUSTOMIZATION
from webhook.graph.syncs import APPLICATION
from webhook.needs.cascade import together
from webhook.planning.partial_view import Unread


async def with_cluster(request: DiffArguments) -> Report:
    if len(request.entries) > 1:
        raise BadInput("--live reads one cluster, so give it one entry folder")
    [entry] = request.entries
    request.change(entry)  # A mistyped revision is reported before the whole cluster is listed.
    confirmations, catalog, loop = request.confirmations, request.catalog(), asyncio.get_running_loop()
    async with connect(request.cluster) as api:
        snapshot = await Snapshot.take(api, request.cluster, catalog)
        graph = snapshot.graph
        change = request.change(entry, dict(graph.kinds))
        kind, deployer = (APPLICATION, "Argo CD") if change.is_for_argo_cd else (KUSTOMIZATION, "Flux")
        plural = f"{kind.partition('.')[0]}s"
        if kind not in graph.kinds:
            raise BadInput(f"this cluster has no {deployer}: it does not serve {plural}")
        roots = {ref_of(body)._replace(kind=kind): body for body in await api.list_all(graph.kinds[kind])}
        readers = reading(change.entry, roots, request.named_sources or DEFAULT_SOURCES)
        if len(readers) > 1:
            raise BadInput(f"{listing(readers)} all read {change.entry}; name this repository with --source")
        if readers:
            change.apply_entry_with(roots[readers[0]])
        elif roots.keys().isdisjoint(change.render_changed().base.roots):
            raise BadInput(
                f"this cluster has none of the {plural} that {change.entry} leads to; check --context"
            )

        def read_releases(under: list[Node]) -> Unread:
            root = together(under)
            asyncio.run_coroutine_threadsafe(snapshot.read_releases_under(root), loop).result()
            return snapshot.plan_of(root).unread

        live = Live(snapshot.view(), roots, read_releases)
        report = await asyncio.to_thread(predict, change, lambda: catalog, confirmations, live)
    report.own_namespace = request.cluster.own_namespace
    report.partial, report.webhook_registered = snapshot.partial(), snapshot.webhook_registered
    return report
