"""The review of a delete: judged from memory, and confirmed against the live API where it matters."""

import time
from dataclasses import replace

from msgspec import Struct

from webhook.admission.outcomes import Assessment, conclude, unjudged
from webhook.admission.review import ALLOW, Answer, Malformed, Request, decode_as, decode_object
from webhook.cluster.access import may
from webhook.cluster.errors import ApiError
from webhook.cluster.releases import load_manifest
from webhook.controllers.context import Context
from webhook.controllers.judging import with_view
from webhook.graph.fields import Json, resource_version, text
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.records import Uninstall
from webhook.graph.refs import JOB, RELEASE
from webhook.graph.releases import release_of, release_ref
from webhook.teardown.evidence import Evidence
from webhook.teardown.needs import may_be_needed
from webhook.teardown.verdict import Delete, Outcome, Verdict, is_inert
from webhook.teardown.wording import named_holds

# Each round reads what the last verdict rested on. A graph that is still wrong after these is far behind.
ROUNDS = 7
RIGHTS_SECONDS = 10
# Through the API, these orphan what they own unless told otherwise.
_ORPHANING = (JOB, "ReplicationController")


class _Identity(Struct, gc=False):
    name: str
    uid: str = ""


class _Identified(Struct, gc=False):
    metadata: _Identity


class _WithMetadata(Struct, gc=False):
    metadata: Json


def is_harmless(context: Context, request: Request) -> bool:
    """Most deletes take nothing else and break nothing. That shows without decoding the object."""
    graph = context.graph
    ref = request.ref(request.name)
    known = graph.get(ref)
    if known is not None:
        uid = known.uid
    elif ref.kind in graph.kinds:
        # An item of a collection has no name in its review.
        identity = decode_as(request.old_object, _Identified).metadata
        ref, uid = request.ref(identity.name), identity.uid
        known = graph.get(ref)
    else:
        return False
    if known is not None and known.release is not None and _is_uninstall_with_hooks(graph, known):
        return False  # a pre-delete hook may need it
    return is_inert(graph, context.mirror.catalog, ref, uid)


def _is_uninstall_with_hooks(graph: Graph, node: Node) -> bool:
    release = release_of(graph, node)
    if release is None or not release.deleting:
        return False
    begun = graph.records.get(Uninstall, release.uid)
    return begun is not None and len(begun.hooks) > 0


async def review_delete(context: Context, request: Request) -> Answer:
    if request.operation != "DELETE":
        return ALLOW
    if request.group_kind not in context.graph.kinds:
        return unjudged("unknown-kind", "it does not know this kind")
    deadline = time.monotonic() + context.settings.review_seconds
    root = _root(context, request)
    await _read_release(context, root)
    may_defer = context.settings.defer and request.name != ""
    delete = Delete(root, request.user_info.username, _orphans(request), may_defer)
    read, records_read, judged_at, assessment = Evidence(), False, -1, None
    for _ in range(ROUNDS):
        if assessment is None or judged_at != context.mirror.changed.count:
            judged_at = context.mirror.changed.count
            assess = Assessment.of(delete, audit_only=context.settings.audit_only)
            assessment = await with_view(context, assess, deadline)
        verdict, wanted = assessment.verdict, assessment.evidence.beyond(read)
        if verdict.outcome is Outcome.DEFER and not await _may_delete(context, root):
            delete, assessment = replace(delete, may_defer=False), None
        elif verdict.refuses and not verdict.is_brief_deferral and not records_read:
            records_read = True
            await _read_records(context, verdict)
        elif not wanted:
            return await conclude(context, request, assessment)
        await context.mirror.refresh(wanted.refs, wanted.scopes)
        read.add(wanted)
    raise TimeoutError


def _root(context: Context, request: Request) -> Node:
    """From the review, which is never behind. It stays out of the graph: anyone can send a review."""
    kind = request.group_kind
    body = {"metadata": decode_as(request.old_object, _WithMetadata).metadata}
    ref = request.ref(text(body, "metadata", "name"))
    if not ref.name or text(body, "metadata", "namespace") != ref.namespace:
        raise Malformed("the review's object is not the one that it names")
    known = context.graph.get(ref)
    if known and (known.uid, known.version) == (text(body, "metadata", "uid"), resource_version(body)):
        return known
    whole = context.mirror.catalog.reads_body(kind)
    return context.mirror.node(kind, decode_object(request.old_object) if whole else body)


def _orphans(request: Request) -> bool:
    options = request.options
    if options and options.orphan_dependents is not None:
        return options.orphan_dependents
    policy = options.propagation_policy if options else None
    return policy == "Orphan" or (policy is None and request.group_kind in _ORPHANING)


async def _read_release(context: Context, root: Node) -> None:
    """Helm's first deletes follow its record within milliseconds, which a watch may not have brought yet."""
    graph, mirror = context.graph, context.mirror
    name = release_ref(graph, root)
    if name is None:
        return
    release = graph.get(name)
    if not (release and release.deleting) and may_be_needed(graph, mirror.catalog, root.ref):
        await mirror.refresh([name])
    if _is_uninstall_with_hooks(graph, root):
        await load_manifest(mirror, name)


async def _read_records(context: Context, verdict: Verdict) -> None:
    """What another replica has just stored, and what the releases on the way really delete."""
    try:
        await context.store.refresh()
    except ApiError as error:
        if error.code != 403:  # without that right there are no records, and the guard goes on
            raise
    nodes = [node for hold in named_holds(verdict.holds) for node in hold.chain]
    uninstalled = release_of(context.graph, verdict.root)
    nodes += [uninstalled] if uninstalled and uninstalled.deleting else []
    for release in {node.ref for node in nodes if node.ref.kind == RELEASE}:
        await load_manifest(context.mirror, release)


async def _may_delete(context: Context, root: Node) -> bool:
    """An uninstall asks this for many objects at once, and the answer is the same for all of a kind."""
    kind, scope = context.graph.kinds[root.ref.kind], root.ref._replace(name="")
    question = ("may-delete", scope, context.clock() // RIGHTS_SECONDS)
    return await context.mirror.once(question, lambda: may(context.api, "delete", kind, scope), keep=True)
