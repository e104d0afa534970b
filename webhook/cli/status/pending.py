"""The part of `status` on pending deletes: those that a deployer sent, and was refused."""

from typing import NamedTuple

from webhook.cleanup.pending.standing import Standing, State, standing_of
from webhook.cli.snapshot import Snapshot
from webhook.deployers.lookup import is_api_object
from webhook.formatting.commands import pruneguard_command


class Pending(NamedTuple):
    """A pending delete, and why it has not been carried out yet."""

    standing: Standing
    cancel: str  # the command that drops it


async def pending_deletes(snapshot: Snapshot) -> list[Pending]:
    """Each pending delete that has not ended, with the state that the leader gives it now."""
    graph = snapshot.graph
    refusals = sorted(graph.records.all_pending(), key=lambda one: (one.source, one.target))
    releases = graph.find(one.source for one in refusals if not is_api_object(one.source))
    await snapshot.read_releases(release.ref for release in releases)
    switched_off = "pruneguard's webhook is not registered" if snapshot.webhook_registered is False else ""
    standings = (standing_of(snapshot.view(), refusal, switched_off) for refusal in refusals)
    return [
        Pending(one, pruneguard_command(graph, "cancel", one.refusal.target, snapshot.own_namespace))
        for one in standings
        if one.state is not State.ENDED
    ]
