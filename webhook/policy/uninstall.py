"""Predicts which deletes of a `helm uninstall` will be refused. Helm never retries one."""

from collections.abc import Sequence

from webhook.deployers.flux.helm_controller import installers_of
from webhook.graph.node import Node
from webhook.graph.records import Refusal
from webhook.graph.refs import Ref
from webhook.needs.cascade import Cascade, contents
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.delays.finalizers_first import finalizers_first
from webhook.policy.handover.adoption import adopter_of
from webhook.policy.holds import Hold, holds_among
from webhook.policy.verdict import Case, DeleteRule


def refused_members(
    view: View, release: Node, rules: Sequence[DeleteRule], *, defer: bool, with_guesses: bool = False
) -> dict[Ref, list[Hold]]:
    """The members of a release whose deletes would be refused, each with the holds that refuse it.

    With `defer`, a member is refused only if a hold outlasts the uninstall. Each pass takes away the members
    that are free to go, which may free others. Without `defer`, every held member is refused. A guess
    never fails an uninstall, so it counts only `with_guesses`.
    """
    rules = [rule for rule in rules if with_guesses or rule is not finalizers_first]  # the costliest guess
    pending = contents(view, release)
    if installers_of(view.graph, release.ref):  # helm-controller is told that an adopted object has gone
        before = Needs(view)
        pending = [member for member in pending if not adopter_of(before, member, release)]
    while True:
        needs = Needs(view)
        held: dict[Ref, list[Hold]] = {}
        freed: set[Ref] = set()
        for member in pending:
            cascade = Cascade(view, member)
            found = holds_among(Case(needs, cascade, rules).findings())
            holds = [
                hold for hold in found if hold.blocks and (with_guesses or not hold.need.is_conventional)
            ]
            if lasting := [hold for hold in holds if not (defer and _ends_by_itself(needs, hold, release))]:
                held[member.ref] = lasting
            else:
                freed.update(cascade.nodes)
        if not (defer and held and freed):
            return held
        view = view.without(freed - held.keys())
        pending = [member for member in pending if member.ref in held]


def _ends_by_itself(needs: Needs, hold: Hold, release: Node) -> bool:
    """Whether a hold is transient, or a deletion other than this uninstall is taking its dependent."""
    path = needs.ancestry.deletion_path(hold.dependent, retried_only=True)
    elsewhere = path is not None and all(parent.node.ref != release.ref for parent in path)
    return hold.need.relation.transient or elsewhere


def attempt_has_failed(view: View, release: Node) -> bool:
    """Whether a delete of the release's current uninstall attempt has been refused already."""
    refusals = view.graph.records.all(Refusal)
    return any(refusal.source == release.ref and refusal.attempt == release.version for refusal in refusals)
