"""Stops an upgrade or an uninstall that would destroy something protected, before Helm has changed anything.

The delete of a protected object is refused in any case. But when Helm sends it, Helm has already applied the
upgrade, or run the pre-delete hooks.
"""

from collections.abc import Callable

from webhook.admission.review import Request, Response
from webhook.audit.log import AuditOutcome
from webhook.cluster.releases import fetch_release_record, load_release_contents, read_release_record
from webhook.deployers.helm.documents import BadReleaseRecord
from webhook.deployers.helm.record import ReleaseRecord
from webhook.graph.fields import Json
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.graph.releases import annotated, upgraded_revision
from webhook.messages.releases import refused_uninstall, refused_upgrade
from webhook.needs.cascade import together
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.planning.preview import as_not_started
from webhook.policy.handover.uninstalls import is_reinstall
from webhook.policy.judge import judge
from webhook.policy.live_reads import live_reads_for
from webhook.policy.rules import protect_irreplaceable
from webhook.policy.verdict import Delete, Verdict
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.telemetry.log import log


async def refuse_upgrade(context: Context, request: Request, release: Ref, secret: Json) -> Response | None:
    """Deny an upgrade that drops a protected object whose loss is not confirmed. None if it may go on.

    `secret` is the release record of the new revision, which Helm creates before it applies anything.
    """
    graph = context.graph
    if not _protection_is_in_use(context) or not await _refusal_from_graph(
        context, together(annotated(graph, release))
    ):
        return None
    base = upgraded_revision(graph, release)
    before = await fetch_release_record(context.cache, base, _objects_of) if base else None
    try:
        dropped = (before or set()) - await read_release_record(context.cache, secret, _objects_of)
    except BadReleaseRecord:
        return None

    def root() -> Node:
        # In an upgrade, Helm spares an object if its live copy has `helm.sh/resource-policy: keep`.
        return together(node for node in graph.find(sorted(dropped)) if not node.marks.keep)

    verdict = await _refusal_after_live_reads(context, root)
    return _deny(context, request, verdict, refused_upgrade(verdict, release)) if verdict else None


async def refuse_pre_delete_hook(context: Context, request: Request, release: Ref) -> Response | None:
    """Deny a pre-delete hook's creation if the uninstall is going to be refused for a loss.

    One that helm-controller follows with an install is not refused: its protected objects are deferred.
    """
    if not _protection_is_in_use(context):
        return None
    await context.cache.refresh([release, *context.graph.listed_by.get(release)])
    await load_release_contents(context.cache, release)
    node, user = context.graph.get(release), request.user_info.username
    if node is None or await with_view(context, lambda view: is_reinstall(Needs(view), node, user)):
        return None
    verdict = await _refusal_after_live_reads(context, lambda: as_not_started(node))
    return _deny(context, request, verdict, refused_uninstall(verdict, node)) if verdict else None


def _protection_is_in_use(context: Context) -> bool:
    return bool(context.graph.protected.entries) and not context.settings.audit_only


def _objects_of(record: ReleaseRecord) -> set[Ref]:
    return set(record.chart().objects)


async def _refusal_from_graph(context: Context, root: Node) -> Verdict | None:
    """The verdict on deleting the root, by the protection rule alone. None unless that denies the delete."""

    def protection_alone(view: View) -> Verdict:
        return judge(view, Delete(root), rules=[protect_irreplaceable])

    verdict = await with_view(context, protection_alone)
    return verdict if verdict.losses and not verdict.audit else None


async def _refusal_after_live_reads(context: Context, root: Callable[[], Node]) -> Verdict | None:
    """Like `_refusal_from_graph`, but live reads check a refusal: a loss may just have been confirmed."""
    if verdict := await _refusal_from_graph(context, root()):
        wanted = live_reads_for(verdict)
        await context.cache.refresh(wanted.refs, wanted.scopes)
        return await _refusal_from_graph(context, root())
    return None


def _deny(context: Context, request: Request, verdict: Verdict, lines: list[str]) -> Response:
    message, lost = "\n".join(lines), verdict.losses[0].node
    log("helm-refused", user=request.user_info.username, dry_run=not request.has_effects, message=message)
    if request.has_effects:
        context.events.emit(lost.ref, lost.uid, "DeleteDenied", message)
        context.audit.note(
            AuditOutcome.DENIED, lost.ref, request.user_info.username, message, context.clock()
        )
    return Response.denied(message)
