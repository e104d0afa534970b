"""The providers that pruneguard would hold at this moment, and for which dependents."""

from collections.abc import Iterator

from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs, may_be_needed
from webhook.needs.view import View
from webhook.policy.holds import Hold, Holds, can_be_held
from webhook.policy.warn_only import WarnReason

# With one of these reasons, a delete of the provider alone only warns. In a teardown the provider is still
# held, so the hold is counted.
ONLY_IN_TEARDOWN = (WarnReason.REPLACEABLE, WarnReason.REGENERATED)


def current_holds(view: View) -> Iterator[Hold]:
    """One hold for each pair of provider and dependent. Only dependents that are opted in count."""
    needs = Needs(view)
    for node in view.graph.everything():
        if not (may_be_needed(view.graph, view.catalog, node.ref) and can_be_held(node)):
            continue
        if not any(needs.on(node)):
            continue
        seen = set()
        for hold in Holds(needs, Cascade(view, node)):
            counts = hold.override is None and hold.warn_reason in (None, *ONLY_IN_TEARDOWN)
            if counts and hold.provider is node and hold.dependent.ref not in seen:
                seen.add(hold.dependent.ref)
                yield hold
