"""The losses that need no delete: a field tells an operator to destroy data, as `ensure: absent` does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from webhook.diff.predict.replacements import edits_in
from webhook.diff.predict.report import Consent, Lost, Trigger
from webhook.diff.render.model import Comparison, Object, Root, is_custom
from webhook.graph.fields import Json
from webhook.graph.refs import Ref

if TYPE_CHECKING:
    from webhook.profiles.catalog import Catalog


def destroyed_by_edits(comparison: Comparison, catalog: Callable[[], Catalog]) -> Iterator[Lost]:
    """A new object counts too, as it may name a database that something else has created."""
    appliers = comparison.head.roots
    changed: dict[Ref, tuple[Root, Json, Object]] = {
        each.object.ref: (appliers[each.root], {}, each.object) for each in comparison.added
    }
    changed |= {new.ref: (after, old.body, new) for _, after, old, new in edits_in(comparison)}
    for ref, (applier, before, new) in changed.items():
        for rule in (
            (rule for one in catalog().profiles for rule in one.irreplaceable) if is_custom(ref.kind) else ()
        ):
            if rule.destroys(ref.kind, new.body) and not rule.destroys(ref.kind, before):
                from webhook.graph.node import Node
                from webhook.needs.losses import Loss

                # The webhook does not review an edit, so no label protects against it.
                loss = Loss(Node(ref, str(ref)), rule.loses, 0, ref.namespace, protected=None)
                yield Lost(loss, (ref,), Trigger.EDITED, (), Consent((ref,)), new.location, applier.cluster)
