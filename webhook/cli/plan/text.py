"""A plan in words."""

from collections import Counter
from collections.abc import Sequence

from webhook.cli.terminal import MAX_LINES, Piece, Terminal
from webhook.cli.trees import show_branch
from webhook.deployers.lookup import deployer_for
from webhook.formatting.text import counted, listing, tally
from webhook.graph.fields import Json
from webhook.graph.refs import Ref
from webhook.messages.losses import describe_loss, how_to_confirm, largest_first, name_loss, sum_up
from webhook.messages.next_steps import owner_note
from webhook.messages.plans import steps_by_hand
from webhook.messages.verdicts import WHY_ALLOWED, describe, explain_chain
from webhook.needs.cascade import Cascade
from webhook.needs.losses import Loss
from webhook.planning.order import Step
from webhook.planning.plan import Plan
from webhook.planning.proposals import replacing_owners
from webhook.policy.holds import Hold
from webhook.policy.verdict import Outcome
from webhook.volumes.words import KEPT_IF_ON

_VERDICTS = {
    Outcome.ALLOW: ("would allow it", "green"),
    Outcome.WARN: ("would allow it, with a warning", "yellow"),
    Outcome.DEFER: ("would let it run, and put off some deletes until it is safe", "yellow"),
    Outcome.DENY: ("would refuse it", "bold red"),
}


def show_plan(terminal: Terminal, plan: Plan, unread: Sequence[Json], *, in_teardown: bool = False) -> None:
    """Print the losses, the cascade, the needs that it breaks, the safe order and the verdict."""
    verdict, ref = plan.verdict, plan.root.ref
    kept = plan.kept_in_teardown if in_teardown else plan.kept
    show_losses(terminal, plan, [loss for loss in plan.losses if loss.node.ref not in kept])
    _show_kept(terminal, plan, [loss for loss in plan.losses if loss.node.ref in kept])
    others = counted(len(verdict.cascade.nodes) - 1, "other object")
    terminal.say((f"{deployer_for(ref).words.deleting} {ref} takes {others}:", "bold"))
    marks: dict[Ref, Piece] = {hold.provider.ref: ("  (needed)", "red") for hold in plan.holds}
    marks |= {hold.dependent.ref: ("  (at risk)", "yellow") for hold in plan.holds}
    terminal.say(f"  {ref}", marks.get(ref, ""))
    show_branch(terminal, plan.tree, marks, "  ")
    _show_needs(terminal, plan)
    show_wanted(terminal, plan)
    _show_order(terminal, plan)
    terminal.say()
    if plan.outcome is None:
        terminal.say(("There is no verdict: what you may not read could change it.", "bold yellow"))
    else:
        terminal.say("In one delete, enforce mode ", _VERDICTS[plan.outcome], ".")
    if verdict.outcome is Outcome.DENY and plan.outcome not in (None, Outcome.DENY):
        terminal.say("It would keep what another release or Kustomization takes over. A teardown would not.")
    if len(plan.rounds) > 1 and plan.outcome in (Outcome.ALLOW, Outcome.WARN):
        terminal.say("Where pruneguard does not enforce, only the order above is safe.")
    terminal.partial(unread)


def show_losses(terminal: Terminal, plan: Plan, losses: Sequence[Loss]) -> None:
    """Print what the delete destroys for good, if anything, and an empty line."""
    if not losses:
        return
    deleting = deployer_for(plan.root.ref).words.deleting
    terminal.say((f"{deleting} {plan.root.ref} destroys {sum_up(losses)} for good:", "bold red"))
    # Whoever agrees to the loss has to see every protected object.
    ordered = largest_first(losses)
    unprotected = [loss for loss in ordered if not loss.protected]
    for loss in [loss for loss in ordered if loss.protected] + unprotected[:MAX_LINES]:
        notes = ["protected" if loss.node.ref in plan.unconfirmed else "confirmed"] if loss.protected else []
        notes += [] if loss.node.ref in plan.verdict.cascade else ["by a step OUTSIDE the delete"]
        terminal.say(
            f"  {describe_loss(plan.view, loss)}", (f"  ({', '.join(notes)})" if notes else "", "red")
        )
    if unprotected[MAX_LINES:]:
        terminal.say(f"  And {sum_up(unprotected[MAX_LINES:])}.")
    terminal.say()


def _show_kept(terminal: Terminal, plan: Plan, claims: Sequence[Loss]) -> None:
    if not claims:
        return
    deleting = deployer_for(plan.root.ref).words.deleting
    terminal.say((f"{deleting} {plan.root.ref} takes {sum_up(claims)}:", "bold yellow"))
    for loss in largest_first(claims)[:MAX_LINES]:
        terminal.say(f"  {name_loss(plan.view, loss)}")
    terminal.more("  ", len(claims) - MAX_LINES)
    terminal.say(f"  {KEPT_IF_ON}")
    terminal.say()


def show_wanted(terminal: Terminal, plan: Plan) -> None:
    if plan.wanted:
        terminal.heading("It takes what is still wanted, unless you confirm that:")
    for one in plan.wanted[:MAX_LINES]:
        terminal.say("  ", (str(one.by.ref), "yellow"), f" rests on {one.chain[-1].ref}, which {one.reason}.")


def _show_needs(terminal: Terminal, plan: Plan) -> None:
    by_dependent: dict[Ref, list[Hold]] = {}
    for hold in plan.holds:
        by_dependent.setdefault(hold.dependent.ref, []).append(hold)
    if by_dependent:
        terminal.heading(f"It breaks the needs of {counted(len(by_dependent), 'object')}:")
    for first, *rest in list(by_dependent.values())[:MAX_LINES]:
        terminal.say("  ", (describe(plan.view, first.dependent), "yellow"), f" needs {first.provider.ref}.")
        for line in explain_chain(first):
            terminal.say(f"    {line}")
        providers = dict.fromkeys(one.provider.ref for one in rest)
        if more := [ref for ref in providers if ref != first.provider.ref]:
            terminal.say(f"    It also needs {listing([f'{ref.short_kind} {ref.name}' for ref in more])}.")
        if first.override:
            terminal.say(f"    Allowed by the annotation on {first.override.on}: {first.override.reason}")
        elif first.warn_reason:
            terminal.say(f"    This only warns, because {WHY_ALLOWED[first.warn_reason]}.")
    terminal.more("  ", len(by_dependent) - MAX_LINES)


def _show_order(terminal: Terminal, plan: Plan) -> None:
    if plan.unconfirmed:
        terminal.heading("If the loss is meant, confirm it first:")
    for root in {root.ref: root for root in plan.unconfirmed.values()}.values():
        terminal.commands("  ", how_to_confirm(plan.view, root).commands)
    if steps_by_hand(plan):
        terminal.heading("Instead:" if plan.own_controller else "First, by hand:")
    for repair in steps_by_hand(plan):
        terminal.say("  ", (repair.action, "yellow"))
        terminal.commands("    ", repair.commands)
    if not plan.rounds:
        return
    terminal.heading("Safe order, as far as you may see:" if plan.may_miss_something else "Safe order:")
    for obstacle in plan.obstacles:
        terminal.say("  ", (obstacle.advice, "red"))
    # The user is not told to suspend the root by hand: deleting a suspended Kustomization prunes nothing.
    for node in plan.suspensions:
        terminal.say(f"  {node.ref} would undo a delete by hand. Use Git, or `pruneguard teardown`,")
        terminal.say("  which suspends it meanwhile.")
    for number, steps in enumerate(plan.rounds, 1):
        # Whoever confirms the plan has to see every delete that they did not ask for.
        inside = [step for step in steps if not step.outside]
        shown = [step for step in steps if step.outside] + inside[:MAX_LINES]
        for step in shown:
            _show_step(terminal, plan, step, f"  {number}. " if step is shown[0] else "     ")
        if rest := Counter(step.node.ref.short_kind for step in inside[MAX_LINES:]):
            terminal.say(f"     Likewise for {tally(rest)}.")


def _show_step(terminal: Terminal, plan: Plan, step: Step, prefix: str) -> None:
    node = step.node
    if node.deleting:
        words = f"Wait for {node.ref}, which is being deleted already"
    else:
        words = f"{deployer_for(node.ref).words.delete} {node.ref}"
    if step.stop:
        words = f"Scale {listing([one.ref for one in step.stop])} to zero, or it would undo this: {words}"
    if others := [one.ref for one in step.dependents if one.ref != node.ref]:
        words += f", and wait for {listing(others)} to go"
    elif step.dependents and not node.deleting:
        words += ", and wait for it to go"
    terminal.say(prefix, f"{words}.")
    if step.outside and not node.deleting:
        for owner in replacing_owners(plan.verdict.needs, node):
            terminal.say(f"     {owner_note(owner)}")
        along = Counter(ref.short_kind for ref in Cascade(plan.view, node).nodes if ref != node.ref)
        takes = f" It takes {tally(along)}." if along else ""
        terminal.say(
            "     ", (f"OUTSIDE the delete that you asked for, which would leave it.{takes}", "bold red")
        )
