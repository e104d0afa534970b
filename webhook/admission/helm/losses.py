"""Stops an upgrade or an uninstall that would destroy something protected, before Helm has changed anything.

The deletes themselves are refused too. But by then an upgrade has been applied, and hooks have run.
"""

from collections.abc import Callable

from webhook.admission.review import Request, Response
from webhook.audit.log import AuditOutcome
from webhook.cluster.releases import fetch_release_record, load_release_contents, read_release_record
from webhook.graph.fields import Json
from webhook.graph.node import LinkType, Node, Revision
from webhook.graph.refs import Ref
from webhook.graph.releases import annotated
from webhook.hooks.release.documents import BadReleaseRecord
from webhook.hooks.release.record import ReleaseRecord
from webhook.messages.releases import refused_uninstall, refused_upgrade
from webhook.needs.cascade import together
from webhook.needs.view import View
from webhook.planning.preview import as_not_started
from webhook.policy.live_reads import live_reads_for
from webhook.policy.rules import protect_irreplaceable
from webhook.policy.verdict import Delete, Verdict, judge
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.telemetry.log import log


async def refuse_upgrade(context: Context, request: Request, release: Ref, secret: Json) -> Response | None:
    """Deny the new revision's `secret` if that revision drops an object whose loss is not confirmed."""
    graph = context.graph
    if not _may_refuse(context) or not await _refusal(context, together(annotated(graph, release))):
        return None
    base = _upgraded_revision(graph.linked(LinkType.RECORDS, release))
    before = await fetch_release_record(context.cache, base, _objects_of) if base else None
    try:
        dropped = (before or set()) - await read_release_record(context.cache, secret, _objects_of)
    except BadReleaseRecord:
        return None

    def root() -> Node:
        # In an upgrade, Helm looks for `keep` on the live object.
        return together(node for node in graph.find(sorted(dropped)) if not node.keep)

    verdict = await _confirmed_refusal(context, root)
    return _deny(context, request, verdict, refused_upgrade(verdict, release)) if verdict else None


async def refuse_pre_delete_hook(context: Context, request: Request, release: Ref) -> Response | None:
    """Deny a pre-delete hook's creation if the uninstall is going to be refused for a loss."""
    if not _may_refuse(context):
        return None
    await context.cache.refresh([release])
    await load_release_contents(context.cache, release)
    node = context.graph.get(release)
    if node is None:
        return None
    verdict = await _confirmed_refusal(context, lambda: as_not_started(node))
    return _deny(context, request, verdict, refused_uninstall(verdict, node)) if verdict else None


def _may_refuse(context: Context) -> bool:
    return bool(context.graph.protected.entries) and not context.settings.audit_only


def _upgraded_revision(secrets: list[Node]) -> Node | None:
    """The Secret of the revision that an upgrade starts from: the last deployed one, or else the last."""
    revisions = {
        (secret.details.status == "deployed", secret.details.number): secret
        for secret in secrets
        if isinstance(secret.details, Revision)
    }
    return revisions[max(revisions)] if revisions else None


def _objects_of(record: ReleaseRecord) -> set[Ref]:
    return set(record.chart().objects)


async def _refusal(context: Context, root: Node) -> Verdict | None:
    """The verdict of protection alone on deleting the root, if that refuses."""

    def protection_alone(view: View) -> Verdict:
        return judge(view, Delete(root), rules=[protect_irreplaceable])

    verdict = await with_view(context, protection_alone)
    return verdict if verdict.losses and not verdict.audit else None


async def _confirmed_refusal(context: Context, root: Callable[[], Node]) -> Verdict | None:
    """Like `_refusal`, after a live read of what that rests on: a loss may just have been confirmed."""
    if verdict := await _refusal(context, root()):
        wanted = live_reads_for(verdict)
        await context.cache.refresh(wanted.refs, wanted.scopes)
        return await _refusal(context, root())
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
