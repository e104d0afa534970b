"""What a change takes out of something that stays and is not rendered, such as a ResourceSet's inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from webhook.diff.predict.lookup import PRUNERS
from webhook.diff.predict.replacements import edits_in, is_other_release
from webhook.diff.predict.report import Consent, Unchecked
from webhook.diff.predict.stateful_sets import scaled_away
from webhook.diff.render.change import Change
from webhook.diff.render.model import ARGO_ROOTS, OWN, RESOURCE_SET, Comparison, Object, Reason, Root, Unknown
from webhook.diff.render.templates import Template, dropped_templates, dropped_with_provider
from webhook.formatting.remarks import Location
from webhook.formatting.text import listing
from webhook.graph.fields import Json, dig, items, mapping, text
from webhook.graph.refs import HELM_RELEASE, ApiKind, Ref

if TYPE_CHECKING:
    from webhook.profiles.catalog import Catalog

_INPUT_PROVIDER = "ResourceSetInputProvider.fluxcd.controlplane.io"


class _Data:
    """Tells what may hold data. It loads the profiles only when it is asked."""

    def __init__(self, change: Change, catalog: Callable[[], Catalog]) -> None:
        self._change, self._catalog = change, catalog

    def may_be_in(self, ref: Ref, body: Json) -> bool:
        from webhook.diff.predict.unseen import may_hold_data

        return may_hold_data(ref, body, self._catalog(), self._composed_kinds)

    def kinds_among(self, templates: list[Template]) -> list[str]:
        """A template that cannot be read may be anything."""
        refs = ((Ref(each.kind, "any", "any"), each.body) for each in templates)
        return sorted({ref.short_kind for ref, body in refs if not body or self.may_be_in(ref, body)})

    @cached_property
    def _composed_kinds(self) -> list[ApiKind]:
        from webhook.profiles.core import COMPOSITE_DEFINITION, defined_kinds

        base = self._change.render_mentions((), [COMPOSITE_DEFINITION.partition(".")[0]]).base
        return [kind for found in base.objects() for kind in defined_kinds(found.ref.kind, found.body)]


def unrendered_changes(
    change: Change, comparison: Comparison, catalog: Callable[[], Catalog]
) -> Iterator[Unchecked | Unknown]:
    for ref, after in comparison.head.roots.items():
        before = comparison.base.roots.get(ref)
        if before and after.changed and ref.kind != HELM_RELEASE and (detail := _unseen_prune(before, after)):
            gap = before.gaps[0]._replace(detail=f"{ref} {detail}", object=ref)
            yield _unchecked(gap, Location(gap.file), before.cluster)
    data = _Data(change, catalog)
    added = {each.object.ref for each in comparison.added}
    edits: list[tuple[Root, Object, Object | None]] = [
        (comparison.base.roots[each.root], each.object, None)
        for each in comparison.removed
        if each.object.ref.kind == _INPUT_PROVIDER and each.object.ref not in added
    ]
    edits += [(before, old, new) for before, _, old, new in edits_in(comparison)]
    for before, old, new in edits:
        if new and _is_redirected(old, new):
            detail = "gets another path, chart or destination, and prunes what was not rendered"
            yield _unchecked(_unknown(before.ref, old, detail), new.location, before.cluster)
            continue
        if old.ref.kind == _INPUT_PROVIDER:
            sets = _resource_sets(change)
            dropped = [each for root in sets for each in dropped_with_provider(root, old, new)]
        elif new and old.ref.kind in (RESOURCE_SET, *ARGO_ROOTS):
            dropped = dropped_templates(old, new)
        else:
            continue
        if kinds := data.kinds_among(dropped):
            detail = f"loses an input or a template, so objects may be pruned: {listing(kinds)}"
            yield _unchecked(_unknown(before.ref, old, detail), (new or old).location, before.cluster)
        else:
            yield _unknown(before.ref, old, "changes, and what is made from it is not rendered")
    yield from _in_folders(change, next(iter(comparison.head.roots)), data)


def _is_redirected(old: Object, new: Object) -> bool:
    """Whether an Application that prunes by itself loses a source, or sends it elsewhere."""
    prunes = new.ref.kind in ARGO_ROOTS and dig(new.body, "spec", "syncPolicy", "automated", "prune")
    return bool(prunes and _placements(old) - _placements(new))


def _placements(application: Object) -> set[tuple[str, ...]]:
    """For each source, the fields that decide which objects it gives."""
    spec = mapping(application.body, "spec")
    return {
        (
            text(spec, "destination", "namespace"),
            text(one, "path"),
            text(one, "chart"),
            text(one, "helm", "releaseName"),
        )
        for one in items(spec, "sources") or [spec.get("source")]
    }


def _resource_sets(change: Change) -> list[Object]:
    """Those that stay."""
    wider = change.render_mentions((), ["ResourceSet"])
    return [found for found in wider.head.objects() if found.ref.kind == RESOURCE_SET]


def _unseen_prune(before: Root, after: Root) -> str:
    """Why a root prunes objects that the base does not show, or "". A new version prunes none."""
    gaps = [each for each in before.gaps if each.reason is not Reason.BROKEN_BUILD]
    pruner = PRUNERS[after.ref.kind]
    if not gaps or not any(pruner.settings(mapping(each.body, "spec")).prunes for each in (before, after)):
        return ""
    if after.objects is not None and len(after.gaps) < len(gaps):
        gone = next((one for one in gaps if one.detail not in {each.detail for each in after.gaps}), gaps[0])
        return f"loses a part that was not rendered, and may prune its objects: {gone.detail}"
    changed = [
        key for key in pruner.naming_fields if dig(before.body, "spec", key) != dig(after.body, "spec", key)
    ]
    is_hidden = before.objects is None or changed != ["path"]
    if changed and is_hidden:
        return f"gets another {listing(changed)}, and may prune what was not rendered: {gaps[0].detail}"
    return ""


def _in_folders(change: Change, root: Ref, data: _Data) -> Iterator[Unchecked | Unknown]:
    for reader, folder, removed, edited in change.unfollowed():
        yield _unknown(root, reader, f"may apply {folder}, which changes, and is not rendered")
        for found in removed:
            if data.may_be_in(found.ref, found.body):
                detail = f"leaves {folder}, which {reader.ref} may apply, and may take data with it"
                yield _unchecked(_unknown(root, found, detail), found.location, OWN)
        for old, new in edited:
            dropped = dropped_templates(old, new) if old.ref.kind in (RESOURCE_SET, *ARGO_ROOTS) else []
            is_replaced = is_other_release(old, new) or _is_redirected(old, new)
            if is_replaced or scaled_away(old, new) or data.kinds_among(dropped):
                detail = f"is edited in a way that deletes, in {folder}, which {reader.ref} may apply"
                yield _unchecked(_unknown(root, new, detail), new.location, OWN)


def _unknown(root: Ref, found: Object, detail: str) -> Unknown:
    return Unknown(root, Reason.TEMPLATE, f"{found.ref} {detail}", found.file, found.ref)


def _unchecked(unknown: Unknown, cause: Location, cluster: str) -> Unchecked:
    return Unchecked(unknown, (), Consent((unknown.subject,)), cause, cluster)
