"""The verdict that a delete would get, worked out before any request is sent."""

import dataclasses

from msgspec.structs import replace

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.graph.node import Node
from webhook.needs.cascade import Cascade
from webhook.needs.view import View
from webhook.policy.findings import Wanted
from webhook.policy.holds import Hold
from webhook.policy.judge import judge
from webhook.policy.rules import RULES
from webhook.policy.uninstall import refused_members
from webhook.policy.verdict import Delete, Outcome, Verdict


def as_not_started(root: Node) -> Node:
    """The root as a plan has to see it: a release that is stuck `uninstalling` counts as not yet deleted.

    An API object's deletion goes on by itself, but an unfinished uninstall has to be run again.
    """
    return replace(root, deleted_at=0.0) if root.deleting and not deployer_for(root.ref).retries else root


def preview(view: View, root: Node, *, may_hand_over: bool = True) -> Verdict:
    """The verdict that the webhook would give on deleting the root.

    The webhook never reviews a Helm release, only its members. So a release gets the worst verdict of any
    member, for which it is marked as uninstalling in the graph for a moment.
    """
    verdict = judge(view, Delete(as_not_started(root), may_hand_over=may_hand_over), limit=None)
    if is_api_object(root.ref):
        return verdict
    uninstalling = replace(root, deleted_at=1.0)
    view.graph.put(uninstalling)
    try:
        refused = _member_holds(view, uninstalling, verdict.cascade, defer=True)
        holds = refused or _member_holds(view, uninstalling, verdict.cascade, defer=False)
    finally:
        view.graph.put(root)
    # Replace the holds with those found member by member. Other findings, such as losses, do not depend on
    # the order of the deletes. Of those, only the delete of what is still wanted is deferred.
    others = [finding for finding in verdict.blocking if not isinstance(finding, Hold)]
    verdict.blocking = [*others, *holds]
    if verdict.blocking:
        verdict.outcome = (
            Outcome.DENY if refused or not all(isinstance(one, Wanted) for one in others) else Outcome.DEFER
        )
    else:
        verdict.outcome = Outcome.WARN if verdict.warnings else Outcome.ALLOW
    return verdict


def _member_holds(view: View, release: Node, cascade: Cascade, *, defer: bool) -> list[Hold]:
    """The holds on the members that `refused_members` finds, each with a chain that starts at the release.

    Transient holds are left out: every workload's Pods hold their account for a moment, which is not worth
    reporting.
    """
    holds = [
        dataclasses.replace(hold, chain=(cascade.root, *hold.chain))
        for held in refused_members(view, release, RULES, defer=defer, with_guesses=not defer).values()
        for hold in held
        if not hold.need.relation.transient
    ]
    return sorted(holds, key=lambda hold: (len(hold.need.edges), len(hold.chain), hold.dependent.ref))
