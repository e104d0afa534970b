"""Cancels deferred deletes, by replacing each `Deferral` record with a `Cancellation`."""

import time
from collections.abc import Sequence

from webhook.cleanup.removal import Removal, Result, Status, cancellation_of
from webhook.cleanup.reports import event_for, unreadable_records
from webhook.cli.exits import Refused
from webhook.cli.options import Source
from webhook.cli.snapshot import connect
from webhook.cli.targets import resolve, split_target
from webhook.cli.terminal import Terminal
from webhook.cluster.api import Api
from webhook.cluster.events import Events
from webhook.cluster.store import Store, read_records
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.text import counted
from webhook.graph.fields import text
from webhook.graph.graph import Graph
from webhook.graph.records import Deferral
from webhook.graph.refs import Ref

_CANCELLED = Result(Status.CANCELLED, "a user has run `pruneguard cancel`")


async def cancel_deferrals(source: Source, words: Sequence[str], dry_run: bool) -> None:
    """Cancel the deferred deletes of the object or release that `words` name.

    Raises `Refused` if it has none.
    """
    word, name = split_target(words)
    terminal = Terminal()
    async with connect(source) as api:
        graph, store = await read_records(api, source.own_namespace)
        ref = resolve(list(graph.kinds.values()), word, name, source.namespace or api.credentials.namespace)
        for line in unreadable_records(graph, source.own_namespace):
            terminal.say((line, "yellow"))
        named = _deferrals_of(graph, ref)
        if not named:
            raise Refused(f"no delete of {ref} is deferred. `pruneguard status` lists those that are")
        if dry_run:
            for deferral in named:
                terminal.say(f"Would cancel the delete of {deferral.target}.")
            return
        events = Events(api, source.own_namespace, graph.kinds)
        for deferral in named:
            await _cancel(graph, store, deferral)
            # Check before saying that the object stays: the leader may have been deleting it at that moment.
            if await _still_exists(api, graph, deferral):
                terminal.say(f"Cancelled the delete of {deferral.target}. It stays.")
                await events.write_now(*event_for(graph, Removal.deferred(deferral), _CANCELLED))
            else:
                terminal.say((f"{deferral.target} has been deleted already.", "yellow"))
    if others := _deferrals_of(graph, named[0].release):
        terminal.say(f"{named[0].release} has {counted(len(others), 'more deferred delete')}. To drop all:")
        terminal.commands("  ", [pruneguard_command(graph, "cancel", named[0].release, source.own_namespace)])


def _deferrals_of(graph: Graph, ref: Ref) -> list[Deferral]:
    found = (one for one in graph.records.all(Deferral) if ref in (one.target, one.release, one.owner))
    return sorted(found, key=lambda one: one.target)


async def _still_exists(api: Api, graph: Graph, deferral: Deferral) -> bool:
    kind = graph.kinds.get(deferral.target.kind)
    live = await api.get(kind, *deferral.target[1:], metadata_only=True) if kind else None
    return text(live, "metadata", "uid") == deferral.uid and not text(live, "metadata", "deletionTimestamp")


async def _cancel(graph: Graph, store: Store, deferral: Deferral) -> None:
    """Store the cancellation, with the same owner as the deferral's record, and then drop the deferral."""
    store.owners = store.owners_of(deferral)
    at = max(time.time(), deferral.at)  # this machine's clock may be behind the server's
    await store.save(cancellation_of(Removal.deferred(deferral), _CANCELLED, at))
    # The leader may rewrite the record meanwhile, and a drop of an older version fails.
    while (current := graph.records.get(Deferral, deferral.uid)) and not await store.drop(current):
        await store.refresh_one(current)
