"""What a live cluster adds to a prediction: real inventories, and the webhook's verdicts."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from webhook.deployers.lookup import is_api_object
from webhook.diff.predict.prunes import Prunes, Removal
from webhook.diff.predict.report import Review
from webhook.diff.render.argocd.sources import folder_of, sources_of
from webhook.diff.render.change import Change
from webhook.diff.render.model import OWN, Comparison, Reason, Root, Unknown
from webhook.diff.render.sources import git_ref, source_ref
from webhook.formatting.remarks import Location
from webhook.graph.fields import Json, mapping, text
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.messages.verdicts import explain
from webhook.needs.view import View
from webhook.planning.partial_view import Unread
from webhook.planning.preview import preview
from webhook.policy.verdict import Outcome


@dataclass(frozen=True)
class Live:
    """One reading of the cluster that follows the repository. A prediction changes its graph."""

    view: View
    roots: Mapping[Ref, Json]  # its Kustomizations, or its Applications
    # Reads the Helm release records in these objects' cascades, and returns all that could not be read.
    read_releases: Callable[[list[Node]], Unread]


def reading(entry: str, roots: Mapping[Ref, Json], sources: Collection[Ref]) -> list[Ref]:
    """The live roots whose path is the entry folder. If any has one of `sources`, only those."""
    found = {
        ref: git_ref(text(one, "repoURL"))
        if "repoURL" in one
        else source_ref(mapping(one, "sourceRef"), ref.namespace)
        for ref, body in roots.items()
        for one in sources_of(mapping(body, "spec")) or [mapping(body, "spec")]
        if folder_of(one) == entry and "chart" not in one
    }
    return [ref for ref, source in found.items() if source in sources] or list(found)


def left_in_inventories(live: Live, change: Change, comparison: Comparison) -> Iterator[Removal | Unknown]:
    """The objects that a changed Kustomization's live inventory lists, although neither revision has them.

    Its next prune takes those too. Each is an `Unknown` instead of a `Removal` if the cluster may be ahead of
    the base, or if Git does not show all of the Kustomization's objects.
    """
    for after in comparison.head.roots_in(OWN):
        before, node = comparison.base.roots.get(after.ref), live.view.get(after.ref)
        if not (after.changed and before and node) or after.objects is None or before.objects is None:
            continue
        listed = filter(is_api_object, (ref for inventory in node.inventories for ref in inventory.refs))
        extra = [ref for ref in listed if ref not in after.objects and ref not in before.objects]
        if not live.view.find(extra):
            continue
        file = after.definition.file if after.definition else change.entry
        revision = text(live.roots.get(after.ref), "status", "lastAttemptedRevision")
        commit = revision.rpartition(":")[2]
        if _is_complete(after) and commit and change.base_contains(commit):
            yield from (Removal(after.ref, ref, Location(file), is_noticed=True) for ref in extra)
        else:
            for ref in extra:
                detail = f"{after.ref} lists {ref}, which neither revision shows"
                yield Unknown(after.ref, Reason.NOT_IN_GIT, detail, file, ref)


def _is_complete(root: Root) -> bool:
    named = not any(found.unknown_name for found in (root.objects or {}).values())
    return named and all(each.object for each in root.unknown)


def reviews_of(live: Live, prunes: Prunes) -> Iterator[Review]:
    """What the webhook would answer to each prune, in the cluster's real modes. Audit mode gives `warn`."""
    view = replace(live.view, enforce_all=False)
    for sent in prunes.sent.values():
        verdict = preview(view, sent.node)
        outcome = Outcome.WARN if verdict.audit and verdict.refuses else verdict.outcome
        yield Review(sent.node.ref, outcome.value, explain(verdict))
