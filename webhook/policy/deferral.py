"""The outcome rules for Helm's deletes. Helm never repeats one, so a denial fails its whole uninstall."""

from dataclasses import replace

from webhook.deployers.base import may_be_garbage_collector
from webhook.deployers.lookup import claimed_roots, deployer_for
from webhook.graph.modes import mode_against
from webhook.graph.names import Mode
from webhook.policy.findings import Wanted
from webhook.policy.holds import Hold
from webhook.policy.roots.listed_kinds import defines_listed_kind
from webhook.policy.uninstall import attempt_has_failed, refused_members
from webhook.policy.verdict import MAX_FINDINGS, Outcome, Verdict
from webhook.policy.warn_only import WarnReason


def defer_for_hand_over(verdict: Verdict) -> None:
    """Defers a refused delete from helm-controller, if another takes over what its uninstall leaves."""
    if verdict.blocking and _has_to_finish(verdict):
        verdict.outcome = Outcome.DEFER


def _has_to_finish(verdict: Verdict) -> bool:
    """Whether helm-controller has sent the delete, in an uninstall that no denial may stop."""
    uninstall = verdict.flux_uninstall
    if uninstall is None:
        return False
    if not verdict.may_defer:  # a denial would still wedge the HelmRelease, and an adopted object just stays
        return uninstall.stays or uninstall.adopter is not None
    return uninstall.is_handed_over or (verdict.wait is not None and not verdict.losses)


def defer_early_delete(verdict: Verdict) -> None:
    """Defers a delete that an uninstall has sent, if the uninstall also ends all of its holds.

    If the uninstall is going to fail, the deletes of what its pre-delete hooks need and of the CRDs of its
    objects are denied, so that the uninstall can be repeated.
    """
    view, root, release, holds = verdict.needs.view, verdict.root, verdict.uninstalled_release, verdict.holds
    can_end_by_waiting = all(isinstance(one, Hold | Wanted) for one in verdict.blocking)  # a loss cannot
    if release is None or not can_end_by_waiting or _has_to_finish(verdict):
        return
    hook_needs = deployer_for(release.ref).hook_needs(view.graph, release)
    is_needed_again = root.ref in hook_needs or defines_listed_kind(view.graph, release, root)
    for_retry = is_needed_again and not (root.marks.override or root.deleting)
    if not verdict.blocking and not for_retry:
        return
    if verdict.may_defer and not for_retry and verdict.is_only_delayed:
        verdict.outcome = Outcome.DEFER
        return
    refused = refused_members(view, release, verdict.rules, defer=verdict.may_defer)
    if root.ref in refused and holds:
        lasting = {hold.dependent.ref for hold in refused[root.ref]}
        verdict.blocking = [hold for hold in holds if hold.dependent.ref in lasting] or holds
        return
    causes = [hold for others in refused.values() for hold in others]
    enforced = [hold for hold in causes if hold.mode is Mode.ENFORCE]
    failed = attempt_has_failed(view, release)
    if for_retry and (causes or failed):
        verdict.outcome, verdict.for_retry = Outcome.DENY, True
        verdict.blocking = (enforced or causes)[:MAX_FINDINGS]
        verdict.audit = not (enforced or failed)
    elif verdict.blocking and verdict.may_defer:
        verdict.outcome = Outcome.DEFER


def deny_endless_deferral(verdict: Verdict) -> None:
    """Decides again without deferral if the mode is off or audit, as the leader deletes no such object."""
    view, release = verdict.needs.view, verdict.uninstalled_release
    is_deferred = verdict.outcome is Outcome.DEFER and not (verdict.audit or view.enforce_all)
    if is_deferred and release and mode_against(view.graph, verdict.root, release.ref):
        verdict.outcome, verdict.may_defer = Outcome.DENY, False
        defer_for_hand_over(verdict)
        defer_early_delete(verdict)


def only_warn_helm_of_guesses(verdict: Verdict) -> None:
    """Turns the denial of a delete from Helm into a warning, if it rests only on guesses.

    A guess may delay a delete, but never prevent it, and Helm's denial would be final.
    """
    graph, root = verdict.needs.view.graph, verdict.root
    if verdict.outcome is not Outcome.DENY or verdict.for_retry or may_be_garbage_collector(verdict.user):
        return
    if not all(isinstance(one, Hold) and one.need.is_conventional for one in verdict.blocking):
        return
    is_from_helm = any(
        one.deleting or deployer_for(one.ref).is_changing(graph, one) for one in claimed_roots(graph, root)
    )
    if is_from_helm and not verdict.needs.ancestry.deferred(root):
        guesses = [replace(one, warn_reason=WarnReason.GUESSED) for one in verdict.blocking]
        verdict.outcome, verdict.audit = Outcome.WARN, False
        verdict.blocking, verdict.warnings = [], [*verdict.warnings, *guesses]
