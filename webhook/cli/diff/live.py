"""Makes the prediction of `diff --live`, from Git and one reading of the cluster."""

import asyncio

from webhook.cli.diff.collect import DiffArguments
from webhook.cli.exits import BadInput
from webhook.cli.snapshot import Snapshot, connect
from webhook.diff.predict.live import Live, kustomizations_by_ref, reading
from webhook.diff.predict.predict import predict
from webhook.diff.predict.report import Report
from webhook.diff.render.tree import DEFAULT_SOURCES
from webhook.formatting.text import listing
from webhook.graph.node import Node
from webhook.graph.refs import KUSTOMIZATION
from webhook.needs.cascade import together
from webhook.planning.partial_view import Unread


async def with_cluster(request: DiffArguments) -> Report:
    request.change()  # A mistyped revision is reported before the whole cluster is listed.
    confirmations, catalog, loop = request.confirmations, request.catalog(), asyncio.get_running_loop()
    async with connect(request.cluster) as api:
        snapshot = await Snapshot.take(api, request.cluster, catalog)
        graph = snapshot.graph
        if KUSTOMIZATION not in graph.kinds:
            raise BadInput("this cluster has no Flux: it does not serve Kustomizations")
        kustomizations = kustomizations_by_ref(await api.list_all(graph.kinds[KUSTOMIZATION]))
        change = request.change(dict(graph.kinds))
        roots = reading(change.entry, kustomizations, request.named_sources or DEFAULT_SOURCES)
        if len(roots) > 1:
            raise BadInput(f"{listing(roots)} all read {change.entry}; name this repository with --source")
        if roots:
            change.apply_entry_with(kustomizations[roots[0]])
        elif kustomizations.keys().isdisjoint(change.render_changed().base.roots):
            raise BadInput(
                f"this cluster has none of the Kustomizations that {change.entry} leads to; check --context"
            )

        def read_releases(under: list[Node]) -> Unread:
            root = together(under)
            asyncio.run_coroutine_threadsafe(snapshot.read_releases_under(root), loop).result()
            return snapshot.plan_of(root).unread

        live = Live(snapshot.view(), kustomizations, read_releases)
        report = await asyncio.to_thread(predict, change, lambda: catalog, confirmations, live)
    report.partial, report.webhook_registered = snapshot.partial(), snapshot.webhook_registered
    return report
