"""The losses that need no delete: a field tells an operator to destroy data, as `ensure: absent` does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from webhook.diff.predict.clusters import cluster_of
from webhook.diff.predict.replacements import edits_in
from webhook.diff.predict.report import Consent, Lost, Trigger
from webhook.diff.render.model import Comparison, Kustomization, Object
from webhook.graph.fields import Json
from webhook.graph.refs import Ref, is_kubernetes_kind

if TYPE_CHECKING:
    from webhook.profiles.catalog import Catalog


def destroyed_by_edits(comparison: Comparison, catalog: Callable[[], Catalog]) -> Iterator[Lost]:
    """A new object counts too, as it may name a database that something else has created."""
    appliers = comparison.head.kustomizations
    changed: dict[Ref, tuple[Kustomization, Json, Object]] = {
        each.object.ref: (appliers[each.kustomization], {}, each.object) for each in comparison.added
    }
    changed |= {new.ref: (after, old.body, new) for _, after, old, new in edits_in(comparison)}
    for ref, (applier, before, new) in changed.items():
        is_custom = not is_kubernetes_kind(ref.kind) and not ref.kind.endswith(".toolkit.fluxcd.io")
        for rule in (rule for one in catalog().profiles for rule in one.irreplaceable) if is_custom else ():
            if rule.destroys(ref.kind, new.body) and not rule.destroys(ref.kind, before):
                yield Lost(
                    object=ref,
                    what=rule.loses,
                    size=0,
                    path=(ref,),
                    trigger=Trigger.EDITED,
                    keep=(),
                    protected=False,  # the webhook does not review an edit
                    consent=Consent((ref,)),
                    cause=new.location,
                    cluster=cluster_of(applier),
                )
