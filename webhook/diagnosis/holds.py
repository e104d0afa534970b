"""Deletions that wait because pruneguard itself holds or has deferred a delete."""

from collections.abc import Iterable, Iterator

from webhook.deployers.lookup import delete_command, deployer_for, is_api_object
from webhook.diagnosis.causes import Cause, Code
from webhook.formatting.commands import kubectl_for_all
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.graph.names import ALLOW_DELETE, REASON_PLACEHOLDER
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.messages.handover import wait_reason, wait_repairs
from webhook.messages.losses import how_to_confirm, name_losses, what_to_confirm
from webhook.messages.next_steps import NextSteps
from webhook.messages.undo import how_to_undo
from webhook.messages.verdicts import describe, explain_chain
from webhook.needs.index import Needs
from webhook.planning.preview import preview
from webhook.planning.proposals import Proposals
from webhook.policy.findings import Wanted
from webhook.policy.holds import Hold
from webhook.policy.judge import is_plainly_allowed, judge
from webhook.policy.verdict import Delete, Outcome, Verdict


def held_deletes(needs: Needs, nodes: Iterable[Node]) -> Iterator[Verdict]:
    """The verdict on each delete that has been sent, or is about to be, and that pruneguard refuses."""
    view = needs.view
    for node in nodes:
        ref = node.ref
        can_be_refused = not is_plainly_allowed(view.graph, view.catalog, ref, node.uid)
        path = needs.ancestry.deletion_path(node) if can_be_refused else None
        if path is None and view.graph.records.pending(node.uid):
            path = ()
        # An API object can be refused only until it is terminating, and a release only while it uninstalls.
        if path is None or node.deleting == is_api_object(ref):
            continue
        # No delete is sent until the parent's deletion has begun. A release's verdict covers its members.
        if path and not (path[0].node.deleting and is_api_object(path[0].node.ref)):
            continue
        verdict = preview(view, node)
        if verdict.outcome is Outcome.DENY and not verdict.audit:
            yield verdict


def hold_causes(needs: Needs, nodes: Iterable[Node]) -> Iterator[Cause]:
    """The causes for what pruneguard holds. Objects that are held for the same blockers share one."""
    nodes = list(nodes)
    yield from _hand_over_causes(needs, nodes)
    alike: dict[tuple[bool, frozenset[Ref]], list[Verdict]] = {}
    unconfirmed: dict[Ref, list[Verdict]] = {}  # by the root of the deletion that they are part of
    for verdict in held_deletes(needs, nodes):
        if verdict.losses:
            unconfirmed.setdefault(what_to_confirm(needs, verdict.root).ref, []).append(verdict)
        if wanted := [one for one in verdict.blocking if isinstance(one, Wanted)]:
            yield _wanted_cause(needs, verdict.root, wanted)
        if blockers := frozenset(hold.dependent.ref for hold in verdict.holds):
            alike.setdefault((needs.ancestry.deferred(verdict.root), blockers), []).append(verdict)
    for verdicts in unconfirmed.values():
        yield _loss_cause(needs, verdicts)
    for (deferred, _), verdicts in alike.items():
        yield _cause(needs, verdicts, deferred=deferred)


def _hand_over_causes(needs: Needs, nodes: list[Node]) -> Iterator[Cause]:
    """A preview has no sender, so a wait for a hand-over shows only if a pending delete is judged as sent."""
    view = needs.view
    for node in nodes:
        pending = None if node.deleting else view.graph.records.pending(node.uid)
        verdict = judge(view, Delete(node, pending.user)) if pending else None
        if verdict and verdict.wait and not verdict.audit:
            wait = verdict.wait
            message = f"pruneguard holds {node.ref}, as {wait_reason(view, wait)}."
            yield Cause(
                Code.HELD, (node.ref,), message, tuple(wait_repairs(view, wait)), only_waits=not wait.is_stuck
            )


def _wanted_cause(needs: Needs, held: Node, wanted: list[Wanted]) -> Cause:
    by = listing([one.by.ref for one in wanted])
    message = " ".join([f"pruneguard holds {held.ref} for {by}.", *explain_chain(wanted[0])])
    go_on = Repair(f"If the delete is meant, remove or change {by} first.")
    confirm = how_to_confirm(needs.view, held)
    return Cause(Code.HELD, (held.ref,), message, (how_to_undo(needs, held), go_on, confirm))


def _loss_cause(needs: Needs, verdicts: list[Verdict]) -> Cause:
    view, first = needs.view, verdicts[0].root
    held = tuple(verdict.root.ref for verdict in verdicts)
    losses = list({loss.node.ref: loss for verdict in verdicts for loss in verdict.losses}.values())
    message = (
        f"pruneguard holds {listing(held)}, as the loss of {name_losses(view, losses)} is not confirmed."
    )
    # A Helm release gets no undo here: the report already leads with the rollback of its uninstall.
    undo = (how_to_undo(needs, first),) if is_api_object(first.ref) else ()
    return Cause(
        Code.LOSS_UNCONFIRMED, held, message, (*undo, how_to_confirm(view, what_to_confirm(needs, first)))
    )


def _cause(needs: Needs, verdicts: list[Verdict], *, deferred: bool) -> Cause:
    view, graph = needs.view, needs.view.graph
    held = tuple(verdict.root.ref for verdict in verdicts)
    holds = [hold for verdict in verdicts for hold in verdict.holds]
    blockers = {hold.dependent.ref: hold.dependent for hold in holds}
    next_steps = NextSteps(needs, holds)
    steps = next_steps.steps()
    # Helm never repeats an uninstall by itself, but a HelmRelease's or an App's controller does.
    releases = [
        one
        for one in view.find(held)
        if not deployer_for(one.ref).retries and not needs.ancestry.listed_by(one)
    ]
    again = tuple(delete_command(graph, release.ref) for release in releases)
    then = ["Then uninstall again."] if again else []
    go_on = Repair(
        " ".join([*(step.action for step in steps), *next_steps.notes(), *then]),
        (*(command for step in steps for command in step.commands), *again),
        destructive=any(step.destructive for step in steps),
    )
    annotation = f"{ALLOW_DELETE}={REASON_PLACEHOLDER}"
    proposals = Proposals(needs)
    places = dict.fromkeys(_place_to_override(proposals, hold) for hold in holds)
    abandon = Repair(
        f"Or go ahead regardless, and leave the clean-up of {listing(list(blockers))} undone. "
        f"It counts only with your own reason in place of {REASON_PLACEHOLDER}.",
        (*kubectl_for_all(graph, "annotate", places, "--overwrite", annotation), *again),
        destructive=True,
    )
    verb = "has deferred the delete of" if deferred else "holds"
    named = listing([describe(view, node) for node in blockers.values()])
    message = " ".join([f"pruneguard {verb} {listing(held)} for {named}.", *explain_chain(holds[0])])
    return Cause(Code.HELD, held, message, (go_on, abandon), only_waits=next_steps.only_waits)


def _place_to_override(proposals: Proposals, hold: Hold) -> Ref:
    """The object to annotate with `allow-delete`: normally the dependent.

    If the dependent is a root or is meant to stay, the annotation would remain on it, and later let through a
    delete of far more. Then it goes on what the dependent needs.
    """
    is_root = hold.dependent.ref.kind in proposals.needs.view.catalog.root_kinds
    if is_root or proposals.is_for_others_object(hold):
        return hold.need.edges[0].link.target
    return hold.dependent.ref
