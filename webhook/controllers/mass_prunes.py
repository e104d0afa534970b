"""The leader's loop that reports mass prunes, and ends the rounds of prunes that are over."""

from functools import partial

from webhook.formatting.text import printable
from webhook.graph.records import PruneTally
from webhook.messages.verdicts import mass_prune_lines
from webhook.needs.view import View
from webhook.policy.mass_prunes.rounds import mass_prunes
from webhook.runtime.context import Context
from webhook.runtime.judging import with_view
from webhook.runtime.loop import on_cluster_change
from webhook.telemetry import metrics

# A root's prunes count together for this long, or for as long as its deployer goes on sending new ones.
ROUND_SECONDS = 60
RECHECK_SECONDS = 10


async def follow_mass_prunes(context: Context) -> None:
    work = partial(report_and_tidy, context, set())
    await on_cluster_change("mass-prunes", context, work, gauges=[metrics.MASS_PRUNES])


async def report_and_tidy(context: Context, held_before: set[str]) -> float | None:
    """One pass. `held_before` has the UIDs of the roots that the last pass found held, and is updated."""

    def look(view: View) -> tuple[dict[str, str], set[str]]:
        found = mass_prunes(view)
        held = {one.root.uid: "\n".join(map(printable, mass_prune_lines(view, one))) for one in found}
        # An Application that Argo CD cannot compare for now shows no prunes, but its round is not over.
        senders = view.find({one.source for one in view.graph.records.all_pending()})
        return held, {one.uid for one in senders if one.sync and not one.sync.is_current}

    records, (held, unknown) = context.graph.records, await with_view(context, look)
    metrics.MASS_PRUNES.set(len(held))
    tallies = list(records.all(PruneTally))
    for tally in tallies:
        refused_at = (one.since for one in records.all_pending() if one.source_uid == tally.uid)
        if tally.uid not in held:
            if tally.uid not in unknown and context.clock() > max([tally.at, *refused_at]) + ROUND_SECONDS:
                await context.store.drop(tally)
        elif tally.uid in held_before:  # the numbers change while a deployer sends its deletes
            context.events.emit(tally.root, tally.uid, "MassPruneHeld", held[tally.uid])
    held_before.clear()
    held_before.update(held)
    return RECHECK_SECONDS if tallies else None
