"""Making a plan from a live cluster, and giving it as JSON or as a Mermaid diagram."""

from collections.abc import Iterator, Sequence

import typer

from webhook.cli.exits import BAD_INPUT, FINDING, run_or_exit
from webhook.cli.options import Source
from webhook.cli.own_profiles import load_catalog
from webhook.cli.plan.text import show_plan
from webhook.cli.snapshot import Snapshot, connect, locate, not_found
from webhook.cli.terminal import Terminal, loss_json, print_json, ref_json, refs_json
from webhook.cli.trees import Flowchart
from webhook.deployers.lookup import delete_command
from webhook.graph.fields import Json
from webhook.messages.losses import largest_first, sum_up
from webhook.messages.next_steps import stop_commands
from webhook.messages.plans import steps_by_hand
from webhook.planning.plan import Plan
from webhook.planning.suspension import UnsuspendedCatalog
from webhook.policy.holds import Hold
from webhook.policy.verdict import Outcome

# Mermaid draws no diagram of more than 500 edges or 50,000 characters. These leave room for a last line.
MAX_TREE_EDGES = 400
MAX_NEEDS_DRAWN = 40
MAX_TREE_CHARACTERS = 30_000
MAX_CHARACTERS = 45_000


async def read_plan(source: Source, words: Sequence[str], *, resumed: bool = False) -> tuple[Snapshot, Plan]:
    """Read the cluster, and plan the delete of the object that `words` name.

    With `resumed`, a root that an earlier `teardown` left suspended is planned as if it were not suspended.
    """
    catalog = UnsuspendedCatalog(load_catalog(source.profiles)) if resumed else load_catalog(source.profiles)
    async with connect(source) as api:
        ref = await locate(api, source, words)
        snapshot = await Snapshot.take(api, source, catalog, ref)
        plan = await snapshot.plan(ref)
    if plan is None:
        raise not_found(ref)
    return snapshot, plan


def report(source: Source, words: Sequence[str], output: str) -> int:
    """Print the plan, and return the exit status."""
    snapshot, plan = run_or_exit(read_plan(source, words))
    if output == "json":
        print_json({**plan_json(plan), "partial": snapshot.partial()})
    elif output == "mermaid":
        typer.echo("\n".join(mermaid(plan, partial=bool(snapshot.partial()))))
    else:
        show_plan(Terminal(), plan, snapshot.partial())
    if plan.outcome is None:
        return BAD_INPUT
    return FINDING if plan.outcome is Outcome.DENY else 0


def plan_json(plan: Plan) -> Json:
    return {
        "root": ref_json(plan.root.ref),
        "verdict": plan.outcome.value if plan.outcome else "unknown",
        "loses": [
            {**loss_json(loss), "confirmed": bool(loss.protected) and loss.node.ref not in plan.unconfirmed}
            for loss in largest_first(plan.losses)
        ],
        "takes": [
            {"object": ref_json(ref), "with": ref_json(by)} for ref, by in sorted(plan.parents.items())
        ],
        "breaks": [_need_json(hold) for hold in plan.holds],
        "suspend": refs_json(node.ref for node in plan.suspensions),
        "recreated": [
            {"object": ref_json(one.node.ref), "by": ref_json(one.by.ref)} for one in plan.obstacles
        ],
        "byHand": [repair._asdict() for repair in steps_by_hand(plan)],
        "steps": [
            {
                "step": number,
                "delete": ref_json(step.node.ref),
                "waitFor": refs_json(node.ref for node in step.dependents),
                "outside": step.outside,
                "before": [command for one in step.stop for command in stop_commands(plan.view, one)],
                "command": delete_command(plan.view.graph, step.node.ref),
            }
            for number, steps in enumerate(plan.rounds, 1)
            for step in steps
        ],
    }


def _need_json(hold: Hold) -> Json:
    return {
        "dependent": ref_json(hold.dependent.ref),
        "provider": ref_json(hold.provider.ref),
        "reason": hold.reason,
        "path": refs_json(node.ref for node in hold.chain),
        "allowedBecause": "overridden" if hold.override else hold.warn_reason,
    }


def mermaid(plan: Plan, *, partial: bool) -> Iterator[str]:
    """The lines of a flowchart of the cascade, with the broken needs as dotted arrows."""
    steps = ((number, step.node.ref) for number, steps in enumerate(plan.rounds, 1) for step in steps)
    chart = Flowchart({ref: f"Step {number} - {ref}" for number, ref in steps})
    if_cut = "The delete takes more than can be drawn. The text plan has it."
    chart.add_tree(plan.tree, MAX_TREE_EDGES, MAX_TREE_CHARACTERS, if_cut)
    if kept := [loss for loss in plan.losses if loss.node.ref in plan.kept]:
        chart.add_note("kept", f"Volumes kept for a time, if pruneguard is configured to - {sum_up(kept)}")
    if lost := [loss for loss in plan.losses if loss.node.ref not in plan.kept]:
        chart.add_note("lost", f"Destroyed for good - {sum_up(lost)}")
        chart.lines.append("  style lost stroke:#d1242f,stroke-width:4px")
    pairs = list(dict.fromkeys((hold.dependent.ref, hold.provider.ref) for hold in plan.holds))
    chart.add_needs(pairs, MAX_NEEDS_DRAWN, MAX_CHARACTERS)
    if partial:
        chart.add_note("partial", "This answer is partial. Not everything could be read.")
    return iter(chart.lines)
