"""A verdict in words: the blocker, the chain that leads to it, and what to do next."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.formatting.commands import kubectl, pruneguard_command
from webhook.formatting.repair import Repair
from webhook.formatting.text import counted, listing, printable
from webhook.graph import names
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import CLAIM, CRD, NAMESPACE, WORKLOADS
from webhook.messages.handover import wait_reason, wait_repairs
from webhook.messages.losses import (
    annotation_advice,
    how_to_confirm,
    loss_lines,
    loss_warning,
    name_losses,
    what_to_confirm,
)
from webhook.messages.mass_prunes import describe_mass_prune, limit_reason, mass_prune_repairs
from webhook.messages.next_steps import NextSteps
from webhook.messages.own_controller import no_safe_order, what_works
from webhook.messages.undo import how_to_undo, undo_deferral
from webhook.needs.view import View
from webhook.needs.wholes import count_parts
from webhook.policy.findings import Finding, Wanted
from webhook.policy.handover.waits import Wait, WaitCause
from webhook.policy.holds import LEADING_DEPENDENTS, Hold, holds_among, leading_holds
from webhook.policy.leaks import Leak
from webhook.policy.mass_prunes.rounds import MassPrune
from webhook.policy.overrides import find_placeholder
from webhook.policy.protection import LossFinding, losses_among
from webhook.policy.roots.own_controller import OwnControllerHold, own_controller_hold
from webhook.policy.verdict import Outcome, Verdict
from webhook.policy.warn_only import WarnReason
from webhook.volumes.words import leak_lines

MAX_NAMED = LEADING_DEPENDENTS  # a denial names only blockers that the live reads have covered
MAX_CHAIN = 8
# An Event's message is cut at this length, and is all that the sender of a GitOps delete gets to see.
EVENT_CHARACTERS = 1024

# Each completes "It is allowed, because".
WHY_ALLOWED = {
    WarnReason.GUESSED: "that is only a guess",
    WarnReason.REPLACEABLE: "this is not a teardown, and it can be put back",
    WarnReason.REGENERATED: "it will be regenerated",
    WarnReason.FOREIGN: "the reference comes from another namespace, and this one is not enforced",
    WarnReason.CYCLE: "holding it would leave the two waiting for each other",
    WarnReason.HELD_LATER: "what is needed is held when its own turn comes",
}


def describe(view: View, node: Node) -> str:
    """An object in words, a whole with its parts: `Cluster org-acme/prod (3 Machines, 1 MachinePool)`."""
    counts = sorted(count_parts(view, node).items())
    summary = ", ".join(counted(count, kind) for kind, count in counts)
    return f"{node.ref} ({summary})" if summary else str(node.ref)


def explain_chain(finding: Finding) -> list[str]:
    """Lines that say how the delete reaches the object that a finding is about, and why that matters."""
    chain, root, reason = finding.chain, finding.chain[0], finding.reason
    edges = finding.need.edges if isinstance(finding, Hold) else ()
    through = [str(edge.source.ref) for edge in reversed(edges[1:])]
    lines = []
    if len(chain) > 1:
        steps = [_step(parent, node) for parent, node in pairwise(chain)]
        if len(steps) > MAX_CHAIN:
            steps[2:-3] = [f"{len(steps) - 5} more"]
        lines.append(f"It {_verb(root, chain[1])} {' > '.join(steps)},")
    elif not through:
        lines.append(f"It is the {root.ref.short_kind}")
    if through:
        verb = "may be" if isinstance(finding, Hold) and finding.need.is_conventional else "is"
        lines.append(f"{'which' if lines else 'It'} {verb} used by {', and so by '.join(through)},")
    return [*lines, f"which {reason}."] if len(chain) > 1 or through else [f"{lines[0]} which {reason}."]


def _step(parent: Node, node: Node) -> str:
    return f"{node.ref.short_kind} {node.ref.name}" if parent.ref.kind == NAMESPACE else str(node.ref)


def _verb(root: Node, child: Node) -> str:
    """How the root takes its child: it "owns", "prunes", "holds" or "deletes" it."""
    if any(owner.uid == root.uid for owner in child.owners):
        return "owns"
    if root.inventories:
        return root.inventories[0].pruning.verb
    return "holds" if root.ref.kind == NAMESPACE else "deletes"


def _blockers(verdict: Verdict, holds: list[Hold], limit: int = MAX_NAMED) -> str:
    """The first `limit` dependents in words, and a count of the rest."""
    view, named = verdict.needs.view, leading_holds(holds, limit)
    listed = [describe(view, hold.dependent) for hold in named]
    if more := len({hold.dependent.ref for hold in holds}) - len(named):
        listed.append(f"{'at least ' if verdict.partial else ''}{more} more")
    return listed[0] if len(listed) == 1 else f"{', '.join(listed[:-1])} and {listed[-1]}"


def _harm(verdict: Verdict, findings: Sequence[Finding], modal: str, limit: int = MAX_NAMED) -> list[str]:
    """What the delete "would" or "may" do, as `modal` says, and the chain of the first finding."""
    first = findings[0]
    if isinstance(first, Hold):
        harm = f"strand {_blockers(verdict, holds_among(findings), limit)}"
    elif isinstance(first, Wanted):
        is_mounted = first.chain[-1].ref.kind == CLAIM
        harm = f"take a claim from {first.by.ref}" if is_mounted else f"also delete {first.by.ref}"
    else:
        harm = f"remove {first.chain[-1].ref}"
    return [f"deleting {first.chain[0].ref} {modal} {harm}.", *_indented(explain_chain(first))]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def repair_lines(repair: Repair) -> list[str]:
    """The action, and below it each command on a line of its own."""
    action = f"{repair.action.removesuffix('.')}:" if repair.commands else repair.action
    return [action, *_indented(list(repair.commands))]


def explain(verdict: Verdict) -> list[str]:
    """The lines of a verdict's message; none for a plain allow. Each command has a line of its own."""
    if verdict.outcome is Outcome.DEFER and (verdict.wait or not verdict.holds):
        lines = _left_by_uninstall(verdict)
    elif verdict.outcome is Outcome.DEFER:
        back = undo_deferral(verdict.needs.view, [(verdict.uninstalled_release or verdict.root).ref])
        lines = [
            f"{verdict.root.ref} stays for {_blockers(verdict, verdict.holds)}; pruneguard deletes it later.",
            *_indented([*explain_chain(verdict.holds[0]), *repair_lines(back)]),
        ]
    elif (limit := verdict.limit) and limit.excess:
        lines = mass_prune_lines(verdict.needs.view, limit.excess)
    elif limit and len(verdict.blocking) == 1:
        lines = [f"{verdict.root.ref} stays for a moment: {limit_reason(limit)}."]
    elif limit:
        return explain(replace(verdict, blocking=[one for one in verdict.blocking if one is not limit]))
    elif leak := next((one for one in verdict.blocking if isinstance(one, Leak)), None):
        lines = leak_lines(leak.kept)
    elif own := own_controller_hold(verdict.blocking):
        lines = _own_controller_denial(verdict, own)
    elif verdict.outcome is Outcome.DENY:
        lines = _denial(verdict)
    else:
        lines = _warnings(verdict)
    return [printable(line) for line in lines]


def mass_prune_lines(view: View, prune: MassPrune) -> list[str]:
    """It names no single object, so that all the denials of one root make one Event there."""
    advice = [line for repair in mass_prune_repairs(view, prune) for line in repair_lines(repair)]
    return [f"{describe_mass_prune(prune)}.", *_indented(advice)]


def _left_by_uninstall(verdict: Verdict) -> list[str]:
    """Why an uninstall leaves an object that is changing hands, or that is protected."""
    view, root, wait = verdict.needs.view, verdict.root, verdict.wait
    if wait and verdict.is_adopted:
        return [f"{root.ref} stays: {wait_reason(view, wait)}."]
    if isinstance(wanted := verdict.blocking[0], Wanted):
        stays = f"{root.ref} stays for {wanted.by.ref}; pruneguard deletes it once that has gone."
        return [stays, *_indented([*explain_chain(wanted), *_override(verdict)])]
    first = _stays(verdict, wait) if wait else f"{root.ref} stays, as it is protected."
    if not verdict.losses:
        return [first, "  If nothing adopts it, pruneguard deletes it, or says how to."]
    confirm = Repair(
        "If nothing adopts it, it stays until you confirm the loss.", how_to_confirm(view, root).commands
    )
    return [first, *_indented(repair_lines(confirm))]


def _without_losses_or_waits(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if not isinstance(finding, LossFinding | Wait)]


def _warnings(verdict: Verdict) -> list[str]:
    losses, others = losses_among(verdict.warnings), _without_losses_or_waits(verdict.warnings)
    lines = [loss_warning(verdict.needs.view, losses)] if losses else []
    if others and (warn_reason := others[0].warn_reason):
        lines += [*_harm(verdict, others, "may"), f"  It is allowed, because {WHY_ALLOWED[warn_reason]}."]
    return lines


def _denial(verdict: Verdict) -> list[str]:
    """The problem, then how to undo the delete, how to go on with it, and how to override the denial.

    It names fewer blockers if that makes the message fit into an Event. If the message never fits, the
    `pruneguard plan` command comes before the steps, where the cut does not reach it.
    """
    needs, holds = verdict.needs, verdict.holds
    if verdict.uninstalled_release and verdict.keeps_release_whole:
        stays, losses = f"{verdict.root.ref} stays", name_losses(needs.view, verdict.losses)
        return [f"{stays}, as uninstalling {verdict.uninstalled_release.ref} would destroy {losses}."]
    # What else is wrong with the delete matters only if the object is not handed over.
    wait = verdict.wait
    if wait and (wait.cause is WaitCause.WANTED or wait.is_stuck or len(verdict.blocking) == 1):
        return _waiting(verdict, wait)
    undo, override = repair_lines(how_to_undo(needs, verdict.root)), _override(verdict)
    all_steps = NextSteps(needs, holds, MAX_NAMED) if holds else None
    for limit in (MAX_NAMED, 3, 1):
        # Steps that deal with every blocker are never shortened, as they are all that the user needs.
        shorten = all_steps and not all_steps.is_complete and limit < MAX_NAMED
        go_on = _how_to_go_on(verdict, NextSteps(needs, holds, limit) if shorten else all_steps)
        lines = [*_problem(verdict, limit), *_indented([*undo, *go_on, *override])]
        if len("\n".join(lines)) <= EVENT_CHARACTERS:
            return lines
    plan = repair_lines(Repair("To see all that it takes to go on", (_plan_command(verdict),)))
    return [*_problem(verdict, 1), *_indented([*undo, *plan, *go_on, *override])]


def _own_controller_denial(verdict: Verdict, hold: OwnControllerHold) -> list[str]:
    first, *rest = (line for step in what_works(verdict.needs.view, hold) for line in repair_lines(step))
    advice = [
        no_safe_order(hold),
        *repair_lines(how_to_undo(verdict.needs, verdict.root)),
        f"If it is meant, {first[0].lower()}{first[1:]}",
        *rest,
    ]
    return [*_harm(verdict, [hold], "would"), *_indented([*advice, *_override(verdict)])]


def _waiting(verdict: Verdict, wait: Wait) -> list[str]:
    view, sender = verdict.needs.view, verdict.sender
    advice = [line for repair in wait_repairs(view, wait) for line in repair_lines(repair)]
    advice += [deployer_for(sender.ref).after_denial(view.graph, sender)] if sender else []
    return [_stays(verdict, wait), *_indented(advice)]


def _stays(verdict: Verdict, wait: Wait) -> str:
    return f"{verdict.root.ref} stays for now: {wait_reason(verdict.needs.view, wait)}."


def _problem(verdict: Verdict, limit: int) -> list[str]:
    others = _without_losses_or_waits(verdict.blocking)
    harm = _destruction(verdict, limit) + (_harm(verdict, others, "would", limit) if others else [])
    if verdict.wait:
        return [_stays(verdict, verdict.wait), *harm]
    if not verdict.for_retry:
        return harm
    needs_it = "Helm knows its kind" if verdict.root.ref.kind == CRD else "the pre-delete hooks can run"
    stays = f"{verdict.root.ref} stays, so that {needs_it} when the uninstall is repeated."
    return [stays, *_indented(harm)]


def _destruction(verdict: Verdict, limit: int) -> list[str]:
    """The protected objects that the delete would destroy, and the chain to the first if that is long."""
    finding = next((one for one in verdict.blocking if isinstance(one, LossFinding)), None)
    if finding is None:
        return []
    root = finding.chain[0].ref
    action = f"{deployer_for(root).words.deleting.lower()} {root}"
    lines = loss_lines(verdict.needs.view, action, verdict.losses, limit)
    return [*lines, f"  {' '.join(explain_chain(finding))}"] if len(finding.chain) > 2 else lines


def _plan_command(verdict: Verdict) -> str:
    view, root = verdict.needs.view, verdict.uninstalled_release or verdict.root
    return pruneguard_command(view.graph, "plan", root.ref, view.own_namespace)


def _how_to_go_on(verdict: Verdict, next_steps: NextSteps | None) -> list[str]:
    steps = _confirmation(verdict) if verdict.losses else []
    if wanted := [one.by.ref for one in verdict.blocking if isinstance(one, Wanted)]:
        steps.append(f"Remove or change {listing(wanted, limit=MAX_NAMED)} first.")
    if next_steps:
        steps += [*(line for step in next_steps.steps() for line in repair_lines(step)), *next_steps.notes()]
    if not steps:  # it is held only for the hooks of an uninstall that was refused earlier
        return ["If it is meant, uninstall again."] if verdict.for_retry else []
    lines = [f"If it is meant, {steps[0][0].lower()}{steps[0][1:]}", *steps[1:]]
    if next_steps and (verdict.partial or not next_steps.is_complete):
        lines += repair_lines(Repair("That is not all. To see the rest", (_plan_command(verdict),)))
    if verdict.uninstalled_release and not verdict.needs.ancestry.listed_by(verdict.uninstalled_release):
        lines.append("Then uninstall again.")
    can_wait = bool(verdict.holds) and all(hold.ends_if_ordered(verdict.cascade) for hold in verdict.holds)
    if can_wait and deployer_for(verdict.root.ref).can_be_ordered(verdict.root):
        lines += _offer_order(verdict)
    if sender := verdict.sender:
        lines.append(deployer_for(sender.ref).after_denial(verdict.needs.view.graph, sender))
    return lines


def _confirmation(verdict: Verdict) -> list[str]:
    root = verdict.uninstalled_release or what_to_confirm(verdict.needs, verdict.root)
    return [*repair_lines(how_to_confirm(verdict.needs.view, root)), *annotation_advice(root, verdict.losses)]


def _offer_order(verdict: Verdict) -> list[str]:
    """The advice to annotate the root with `teardown: ordered`."""
    root, annotation = verdict.root, f"{names.TEARDOWN}={names.ORDERED}"
    command = kubectl(verdict.needs.view.graph, "annotate", root.ref, annotation)
    if verdict.sender:  # it has left Git, so only the live object can be annotated
        return ["Or have it all torn down in a safe order:", f"  {command}"]
    if verdict.needs.ancestry.recreator(root):  # it would be created again after a delete by hand
        return [f"Or annotate the {root.ref.short_kind} in Git with {annotation}, and then remove it."]
    return ["Or have it all torn down in a safe order, and delete again:", f"  {command}"]


def _override(verdict: Verdict) -> list[str]:
    if verdict.losses and not _without_losses_or_waits(verdict.blocking):
        return []  # a confirmation is all that it takes
    needs, annotation = verdict.needs, f'{names.ALLOW_DELETE}="{names.REASON_PLACEHOLDER}"'
    lines = [f"To go ahead regardless, annotate {_best_place_to_override(verdict)} with {annotation}."]
    sender = verdict.sender
    if sender and (sender.hands_over or verdict.root.targets(LinkType.TRACKED_BY)):
        # A deployer applies no annotation to an object that has left Git, or that `force` has to replace.
        marked_by = f"{names.ALLOW_DELETE}={names.REASON_PLACEHOLDER}"
        command = kubectl(needs.view.graph, "annotate", verdict.root.ref, "--overwrite", marked_by)
        lines = ["To go ahead regardless, give a reason on the live object, not in Git:", f"  {command}"]
    for hold in verdict.holds[:1]:
        if marked := find_placeholder(needs.view, needs.ancestry, hold.need, hold.chain):
            lines.append(f"On {marked.ref} it says {names.REASON_PLACEHOLDER}. Write your own reason there.")
    return lines


def _best_place_to_override(verdict: Verdict) -> str:
    """Which object to annotate with `allow-delete`, in words. "it" is the object that was refused."""
    if verdict.for_retry or not verdict.holds:
        return "it"
    lead = verdict.holds[0]
    # An uninstall is refused a controller's account, RBAC and mounts in turn. One annotation on the
    # controller's workload covers them all.
    workloads = [edge.source for edge in lead.need.edges[1:] if edge.source.ref.kind in WORKLOADS]
    if verdict.uninstalled_release and workloads:
        return str(workloads[0].ref)
    return str(lead.dependent.ref) if not is_api_object(verdict.root.ref) else "it"
