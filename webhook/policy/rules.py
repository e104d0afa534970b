"""The rules that a delete is judged by, in order.

Each rule gets the findings of the rules before it. It passes them on, and may add, drop or soften some.
Findings are worked out one at a time, so that `judge` can stop once it has enough of them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from webhook.deployers.lookup import claimed_roots, deployer_for
from webhook.graph.node import LinkType, Workload
from webhook.graph.refs import JOB, POD
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.controllers.definitions import holds_on_definitions
from webhook.policy.deadlock import WaitForGraph
from webhook.policy.findings import Finding
from webhook.policy.holds import Hold, Holds
from webhook.policy.warn_only import WarnReason
from webhook.profiles.core import account_named


class Case(NamedTuple):
    """One delete, as the rules see it."""

    needs: Needs
    cascade: Cascade
    user: str = ""  # who sent it; empty in a preview


Rule = Callable[[Case, Iterator[Finding]], Iterator[Finding]]


def hold_providers(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds a hold for each need that the delete would break."""
    yield from findings
    yield from Holds(case.needs, case.cascade, user=case.user)
    yield from holds_on_definitions(case.needs, case.cascade)


def admit_ordered_teardown(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Under `teardown: ordered`, a Namespace that holds both sides of a need is held when its turn comes.

    Holds for other dependents remain: one that stays for good would keep that teardown from ever finishing.
    """
    for finding in findings:
        can_wait = isinstance(finding, Hold) and finding.shares_deleted_namespace
        ordered = (node for node in finding.chain if node.ordered)
        if not (can_wait and any(deployer_for(node.ref).can_be_ordered(node) for node in ordered)):
            yield finding


def avoid_deadlock(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """A hold only warns if its dependent, in turn, waits for the object that is being deleted."""
    wait_for = WaitForGraph(case.needs, case.cascade.root.ref)
    for finding in findings:
        deadlocks = isinstance(finding, Hold) and finding.blocks and wait_for.would_deadlock(finding)
        yield replace(finding, warn_reason=WarnReason.CYCLE) if deadlocks else finding


def let_cleanup_hooks_work(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """A hook cannot finish if it is refused for its own sake, or for what its uninstall deletes after it."""
    view = case.needs.view
    for finding in findings:
        waits_for_hook = isinstance(finding, Hold) and _ends_after_hook(view, finding)
        is_circular = waits_for_hook and _is_running_hook(view, case.user)
        yield replace(finding, warn_reason=WarnReason.CYCLE) if is_circular else finding


RULES: Sequence[Rule] = (hold_providers, admit_ordered_teardown, avoid_deadlock, let_cleanup_hooks_work)


def findings_on(case: Case, rules: Sequence[Rule] = RULES) -> Iterator[Finding]:
    findings: Iterator[Finding] = iter(())
    for rule in rules:
        findings = rule(case, findings)
    return findings


def _ends_after_hook(view: View, hold: Hold) -> bool:
    is_uninstalling = any(root.deleting for root in claimed_roots(view.graph, hold.dependent))
    return hold.need.relation.transient or (is_uninstalling and not hold.dependent.deleting)


def _is_running_hook(view: View, user: str) -> bool:
    account = account_named(user)
    return account is not None and any(
        node.hook
        and node.ref.kind in (JOB, POD)
        and isinstance(node.details, Workload)
        and not node.details.finished
        for node in view.linked(LinkType.RUNS_AS, account)
    )
