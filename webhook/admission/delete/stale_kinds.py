"""Reviews while the graph may be out of date: wait briefly for the kinds that matter, or else name them."""

import time

from msgspec.structs import replace

from webhook.admission.review import Response, ReviewOutcome
from webhook.formatting.text import listing
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.refs import NAMESPACE, ApiKind, Ref
from webhook.runtime.context import Context


def stale_kinds_for(context: Context, ref: Ref) -> set[str]:
    """The stale kinds that the verdict on a delete rests on: the essential ones, and those that it takes."""
    graph, stale = context.graph, context.cache.sync_state.stale
    if not stale:
        return set()
    kinds = context.cache.essential_kinds()
    if root := graph.get(ref):
        if ref.kind == NAMESPACE and opted_in(mode_of(graph, root)):
            kinds.update(kind for kind in stale if graph.kinds[kind].namespaced)
        if isinstance(root.details, ApiKind):
            kinds.add(root.details.kind)
        kinds.update(listed.kind for inventory in root.inventories for listed in inventory.refs)
    return kinds & stale


async def wait_for_stale_kinds(context: Context, ref: Ref, deadline: float) -> set[str]:
    """Wait until those kinds have been listed again, and return the ones that are still stale.

    Only the first reviews wait for a kind that stays stale, so that a broken API does not slow every delete.
    """
    state, changed = context.cache.sync_state, context.cache.changed
    awaited = stale_kinds_for(context, ref) - state.awaited_in_vain - state.unlistable
    if awaited and not await changed.wait_until(
        lambda: not awaited & state.stale, deadline - time.monotonic()
    ):
        state.awaited_in_vain |= awaited & state.stale
    return stale_kinds_for(context, ref)


def naming_stale_kinds(response: Response, kinds: set[str]) -> Response:
    """Add to a response that allows a delete a warning of the kinds that it could not take into account."""
    if response.refusal or not kinds:
        return response
    names = listing(sorted({kind.partition(".")[0] for kind in kinds}))
    warning = f"pruneguard may have missed a need, as it cannot list these kinds at present: {names}"
    outcome = ReviewOutcome.WARN if response.outcome is ReviewOutcome.ALLOW else response.outcome
    return replace(response, outcome=outcome, warnings=(*response.warnings, warning))
