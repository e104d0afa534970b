"""The holds that give way on a spoke: a cluster that Argo CD deploys to from another.

There pruneguard can neither read the commit nor continue a sync, so a refused prune keeps the rest of the
commit from being applied. A hold that only those applies could end would never end. Argo CD takes "not found"
for a failed prune too, so the delete cannot be deferred as Helm's is.
"""

from collections.abc import Iterator
from dataclasses import replace

from webhook.deployers.argocd.tracking import annotated_application, remote_application
from webhook.deployers.lookup import is_api_object
from webhook.graph.node import Node
from webhook.graph.refs import NAMESPACE, Ref
from webhook.policy.findings import Finding
from webhook.policy.handover.peers import is_leaving
from webhook.policy.holds import Hold
from webhook.policy.verdict import Case
from webhook.policy.warn_only import WarnReason

# A deletion that began this long before a prune is not of the same commit, and may be stuck.
STUCK_SECONDS = 900


def let_spoke_sync(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Turns a hold into a warning, if the prune may be part of a rename and Git can put the object back."""
    application = remote_application(case.needs.view.graph, case.root, case.user)
    for finding in findings:
        if application and isinstance(finding, Hold) and _gives_way(case, application, finding):
            yield replace(finding, warn_reason=WarnReason.REPLACEABLE)
        else:
            yield finding


def _gives_way(case: Case, application: Ref, hold: Hold) -> bool:
    needs, view = case.needs, case.needs.view
    is_teardown = any(node.ref.kind in view.catalog.root_kinds for node in hold.chain)
    if is_teardown or not hold.blocks:
        return False
    if hold.need.relation.transient:
        return True  # as in any other update
    pending = view.graph.records.pending(case.root.uid)
    if (path := needs.ancestry.deletion_path(hold.dependent)) is not None:
        # The commit may bring the controller that can finish this deletion.
        origin, sent_at = path[-1].node if path else hold.dependent, pending.since if pending else view.now
        is_old = origin.deleting and is_api_object(origin.ref) and origin.deleted_at < sent_at - STUCK_SECONDS
        return is_old and any(edge.link.relation.replaceable for edge in hold.need.edges)
    # The first attempt is refused: only its end shows whether the commit removes the dependent too.
    # The checks of a pending delete, which set `enforce_all`, keep the hold: it refuses a delete by hand.
    if pending is None or view.enforce_all or is_leaving(needs, hold.dependent):
        return False
    return any(_may_change(case, application, edge.source) for edge in hold.need.edges)


def _may_change(case: Case, application: Ref, user: Node) -> bool:
    """Whether the Application's commit may point this object at another provider."""
    above = (one for one in case.needs.ancestry.ancestors(user).values() if one.ref.kind != NAMESPACE)
    is_its_own = any(annotated_application(one) == application for one in above)
    return is_its_own and user.ref not in case.cascade and not is_leaving(case.needs, user)
