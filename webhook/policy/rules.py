"""The rules that a delete is judged by. `RULES` is all of the decision that the graph alone can give.

A finding rule gets the findings of the rules before it. It passes them on, and may add some, drop some, or
turn some into warnings. Findings are worked out one at a time, so that `judge` can stop once it has enough.
A finding that blocks denies the delete, unless an `OutcomeRule` then decides otherwise.

A review refuses what the rules allow in three cases, which depend on the API server:

- A write that has to come first fails, such as that of a claim's volume or of a tally of prunes.
- A pending delete comes again, and what is stored of it shows a change since (`postponed/checks.py`).
- There is no verdict in time, and the webhook fails closed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from webhook.deployers.lookup import claimed_roots, deployer_for
from webhook.graph.names import Mode
from webhook.graph.node import Flag, LinkType, Workload
from webhook.graph.refs import JOB, POD
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.controllers.definitions import holds_on_definitions
from webhook.policy.deadlock import WaitForGraph
from webhook.policy.deferral import (
    defer_early_delete,
    defer_for_hand_over,
    deny_endless_deferral,
    only_warn_helm_of_guesses,
)
from webhook.policy.delays.finalizers_first import finalizers_first
from webhook.policy.delays.last_hooks import wait_for_last_hooks
from webhook.policy.delays.owners_turn import owners_turn
from webhook.policy.findings import Finding
from webhook.policy.handover.adoption import obstructed_by, without_handed_over
from webhook.policy.handover.uninstalls import deferred_wait
from webhook.policy.handover.waits import WaitCause, wait_cut_short_by
from webhook.policy.holds import Hold, Holds, holds_among
from webhook.policy.leaks import refuse_leak
from webhook.policy.protection import loss_findings, refusing_findings
from webhook.policy.roots.listed_kinds import holds_for_retries
from webhook.policy.roots.own_controller import holds_on_own_controllers
from webhook.policy.roots.release_records import holds_on_record
from webhook.policy.spokes import let_spoke_sync
from webhook.policy.still_wanted import keep_what_is_wanted
from webhook.policy.verdict import Case, DeleteRule, OutcomeRule, Verdict
from webhook.policy.warn_only import WarnReason
from webhook.profiles.core import account_named


def limit_mass_prunes(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds the finding that a root prunes most of its workloads, or that its prunes are not counted yet."""
    yield from findings
    if case.limited_prune and (finding := case.limited_prune.finding()):
        yield finding


def wait_for_hand_over(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds the finding that what a delete takes may only be moving to another Kustomization or release."""
    yield from findings
    if not case.user:
        return
    needs, cascade, sent = case.needs, case.cascade, case.prune or case.flux_uninstall
    wait = sent.wait() if sent else wait_cut_short_by(needs, cascade)
    if wait := wait or deferred_wait(needs, cascade, case.user):
        yield wait


def protect_irreplaceable(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds the findings on what the delete would destroy for good.

    Helm goes on after a denial. So if an uninstall would destroy something protected, each of its deletes is
    refused, and the release stays whole. That is not so if another takes over what the uninstall leaves.
    """
    yield from findings
    needs, root, graph = case.needs, case.root, case.needs.view.graph
    # Repeating a delete changes nothing, and `clusterctl move` deletes what it has copied.
    if root.deleting or Flag.MOVED in root.flags:
        return
    is_handed_over = case.flux_uninstall is not None and case.flux_uninstall.is_handed_over
    may_stop_uninstall = graph.protected.entries and not (root.marks.override or is_handed_over)
    release = case.uninstalled_release if may_stop_uninstall else None
    uninstall = Cascade(needs.view, release, orphan=case.cascade.orphan) if release else None
    of_release = refusing_findings(needs, without_handed_over(needs, uninstall)) if uninstall else []
    yield from of_release or loss_findings(needs, case.cascade, case.user)


def hold_providers(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds a hold for each need that the delete would break."""
    yield from findings
    yield from Holds(case.needs, case.cascade, user=case.user)
    yield from holds_on_definitions(case.needs, case.cascade)
    yield from holds_on_record(case.needs, case.root)


def let_install_replace(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Turns a hold on a controller into a warning, if a HelmRelease is about to install that again.

    The old one has to go first, as the new one may have its name and another selector. It is still held for a
    dependent that is being deleted.

    If the HelmRelease was renamed, the new one installs during the uninstall, and would fail on an object
    that goes just then. So the controller is held, unless that install has already failed on it.
    """
    needs, uninstall = case.needs, case.flux_uninstall
    is_installed_again = cache(
        lambda: bool((uninstall and uninstall.stays) or obstructed_by(needs, case.root))
    )
    for finding in findings:
        is_replaced = (
            isinstance(finding, Hold)
            and finding.blocks
            and any(edge.link.relation.replaceable for edge in finding.need.edges)
            and is_installed_again()
            and not needs.ancestry.will_be_deleted(finding.dependent)
        )
        yield replace(finding, warn_reason=WarnReason.REPLACEABLE) if is_replaced else finding


def keep_listed_kinds(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds a hold on a CRD without which its deployer could not repeat a refused delete."""
    yield from findings
    yield from holds_for_retries(case.needs, case.root)


def admit_ordered_teardown(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Under `teardown: ordered`, drops each hold that is only for a Namespace with both sides of a need.

    The deployer repeats a denied delete, so that Namespace can be held when its turn comes. Other holds
    remain: a dependent that stays for good would keep the teardown from ever finishing. A prune whose losses
    are confirmed counts as ordered too, since the user has shown that it is meant.
    """
    for finding in findings:
        can_wait = isinstance(finding, Hold) and finding.ends_if_ordered(case.cascade)
        ordered = (
            node for node in finding.chain if node.marks.ordered or (case.prune and case.prune.is_confirmed)
        )
        if not (can_wait and any(deployer_for(node.ref).can_be_ordered(node) for node in ordered)):
            yield finding


def avoid_deadlock(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """A hold only warns if its dependent, in turn, waits for the object that is being deleted."""
    wait_for = WaitForGraph(case.needs, case.root.ref)
    for finding in findings:
        deadlocks = isinstance(finding, Hold) and finding.blocks and wait_for.would_deadlock(finding)
        yield replace(finding, warn_reason=WarnReason.CYCLE) if deadlocks else finding


def let_cleanup_hooks_work(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Turns a hold into a warning if a running hook sent the delete, and would wait for the hold in vain.

    Either the hold is for a hook or a stopping Pod, or its dependent goes only later in the uninstall. The
    hook would wait for its delete, and the uninstall for the hook.
    """
    view = case.needs.view
    for finding in findings:
        waits_for_hook = isinstance(finding, Hold) and _ends_after_hook(view, finding)
        is_circular = waits_for_hook and _is_running_hook(view, case.user)
        yield replace(finding, warn_reason=WarnReason.CYCLE) if is_circular else finding


def keep_own_controller(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds a hold on a controller if a root that it has to finalize would delete it, as `flux-system` does.

    This is the last finding rule, so that no other turns that hold into a warning.
    """
    yield from holds_on_own_controllers(case.needs, case.cascade)
    yield from findings


def deny_unconfirmed_prune(verdict: Verdict) -> None:
    """Has a prune denied, should its review not end in time. A needless denial only delays the prune."""
    if verdict.prune and not verdict.refuses and verdict.prune.needs_whole_review:
        wait = verdict.prune.finding(WaitCause.UNSEEN)
        verdict.if_unconfirmed = wait if wait.blocks and wait.mode is Mode.ENFORCE else None


def deny_uncounted_prune(verdict: Verdict) -> None:
    """Has a prune that counts towards the mass-prune limit denied, should its review not end in time."""
    prune = verdict.limited_prune
    if prune and prune.tally.mode is Mode.ENFORCE and not verdict.refuses:
        verdict.if_unconfirmed = prune.until_counted


# The holds come last, so that `judge` has the other findings even if it stops among thousands of those.
RULES: Sequence[DeleteRule] = (
    limit_mass_prunes,
    wait_for_hand_over,
    protect_irreplaceable,
    refuse_leak,
    keep_what_is_wanted,
    hold_providers,
    finalizers_first,
    owners_turn,
    wait_for_last_hooks,
    let_install_replace,
    let_spoke_sync,
    keep_listed_kinds,
    admit_ordered_teardown,
    avoid_deadlock,
    let_cleanup_hooks_work,
    keep_own_controller,
    OutcomeRule(defer_for_hand_over),
    OutcomeRule(defer_early_delete),
    OutcomeRule(deny_endless_deferral),
    OutcomeRule(only_warn_helm_of_guesses),
    OutcomeRule(deny_unconfirmed_prune),
    OutcomeRule(deny_uncounted_prune),
)


def holds_on(needs: Needs, cascade: Cascade) -> list[Hold]:
    """All the holds that the rules leave on a delete, whoever sends it."""
    return holds_among(Case(needs, cascade, RULES).findings())


def _ends_after_hook(view: View, hold: Hold) -> bool:
    """Whether the hold is transient, or is for a dependent that an uninstall deletes only after its hooks."""
    graph = view.graph
    listing = view.find(graph.listed_by.get(hold.dependent.ref))
    with_hooks = [root for root in listing if deployer_for(root.ref).has_cleanup_hook(graph, root)]
    is_uninstalling = any(root.deleting for root in claimed_roots(graph, hold.dependent) + with_hooks)
    return hold.need.relation.transient or (is_uninstalling and not hold.dependent.deleting)


def _is_running_hook(view: View, user: str) -> bool:
    """Whether the user is the ServiceAccount of a hook Job or Pod that has not finished."""
    account = account_named(user)
    return account is not None and any(
        node.marks.hook
        and node.ref.kind in (JOB, POD)
        and isinstance(node.details, Workload)
        and not node.details.finished
        for node in view.linked(LinkType.RUNS_AS, account)
    )
