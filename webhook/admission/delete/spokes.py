"""Orders the prunes of an Argo CD that runs in another cluster, where no Application can be read.

Nothing shows there whether a controller is being removed or renamed, and a refusal would keep its replacement
from being applied. So it is held only for a dependent that is being deleted. The prunes of one wave are sent
in parallel, so the review first gives the dependent's a moment to arrive.
"""

import time

from webhook.deployers.argocd.tracking import annotated_application
from webhook.graph.refs import Ref
from webhook.policy.holds import holds_among
from webhook.policy.verdict import Verdict
from webhook.policy.warn_only import WarnReason
from webhook.runtime.context import Context

PARALLEL_SECONDS = 2.0


async def wait_for_parallel_prunes(context: Context, verdict: Verdict, application: Ref) -> None:
    """Return once one of the controller's dependents in that Application is terminating, or all have gone."""
    warned = (one for one in holds_among(verdict.warnings) if one.warn_reason is WarnReason.REPLACEABLE)
    siblings = {
        node.ref
        for hold in (() if verdict.refuses else warned)
        for node in verdict.needs.ancestry.ancestors(hold.dependent).values()
        if annotated_application(node) == application
    }
    changed, until = context.cache.changed, time.monotonic() + PARALLEL_SECONDS
    while (left := context.graph.find(siblings)) and time.monotonic() < until:
        if any(node.deleting for node in left):
            return
        await changed.wait_since(changed.count, until - time.monotonic())
