"""Cancels deferred and pending deletes, by replacing the record of each with a `Cancellation`."""

import time
from collections.abc import Sequence

from webhook.cleanup.pending.reports import given_up_event
from webhook.cleanup.removal import Removal, Result, Status, cancellation_of
from webhook.cleanup.reports import Event, event_for, unreadable_records
from webhook.cli.exits import Refused
from webhook.cli.options import Source
from webhook.cli.snapshot import connect
from webhook.cli.targets import resolve, split_target
from webhook.cli.terminal import Terminal
from webhook.cluster.api import Api
from webhook.cluster.events import Events
from webhook.cluster.store import Store, read_records
from webhook.deployers.lookup import deployer_for
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.text import counted
from webhook.graph.fields import text
from webhook.graph.graph import Graph
from webhook.graph.records import Deferral
from webhook.graph.refs import Ref

_CANCELLED = Result(Status.CANCELLED, "a user has run `pruneguard cancel`")


async def cancel_deferrals(source: Source, words: Sequence[str], dry_run: bool) -> None:
    """Cancel the deferred and pending deletes of the object or root that `words` name.

    Raises `Refused` if it has none.
    """
    word, name = split_target(words)
    terminal = Terminal()
    async with connect(source) as api:
        graph, store = await read_records(api, source.own_namespace)
        ref = resolve(list(graph.kinds.values()), word, name, source.namespace or api.credentials.namespace)
        for line in unreadable_records(graph, source.own_namespace):
            terminal.say((line, "yellow"))
        named = _removals_of(graph, ref)
        if not named:
            raise Refused(
                f"no delete of {ref} is deferred or pending. `pruneguard status` lists those that are"
            )
        if dry_run:
            for removal in named:
                terminal.say(f"Would cancel the delete of {removal.target}.")
            return
        events = Events(api, source.own_namespace, graph.kinds)
        for removal in named:
            await _cancel(graph, store, removal)
            # Check before saying that the object stays: the leader may have been deleting it at that moment.
            if not await _still_exists(api, graph, removal):
                terminal.say((f"{removal.target} has been deleted already.", "yellow"))
            elif await _is_still_listed(api, graph, removal):
                terminal.say(
                    (f"{removal.release} still lists {removal.target}, and may delete it.", "yellow")
                )
            else:
                terminal.say(f"Cancelled the delete of {removal.target}. It stays.")
                await events.write_now(*_event(graph, removal))
    root = named[0].release
    if others := _removals_of(graph, root):
        more = counted(len(others), f"more {'pending' if others[0].refusal else 'deferred'} delete")
        terminal.say(f"{root} has {more}. To drop all:")
        terminal.commands("  ", [pruneguard_command(graph, "cancel", root, source.own_namespace)])


def _removals_of(graph: Graph, ref: Ref) -> list[Removal]:
    """The deferred and pending deletes of the object `ref`, or those that were sent for it as a root.

    A Kustomization can be both. If its own delete is pending, that one is meant, and not those of its
    objects.
    """
    deferrals = (one for one in graph.records.all(Deferral) if ref in (one.target, one.release, one.owner))
    pending = [one for one in graph.records.all_pending() if one.target == ref] or [
        one for one in graph.records.all_pending() if one.source == ref
    ]
    found = [*map(Removal.deferred, deferrals), *map(Removal.pending, pending)]
    return sorted(found, key=lambda one: one.target)


def _event(graph: Graph, removal: Removal) -> Event:
    if removal.refusal:
        return given_up_event(graph, removal.refusal, _CANCELLED.reason)
    return event_for(graph, removal, _CANCELLED)


async def _still_exists(api: Api, graph: Graph, removal: Removal) -> bool:
    kind = graph.kinds.get(removal.target.kind)
    live = await api.get(kind, *removal.target[1:], metadata_only=True) if kind else None
    return text(live, "metadata", "uid") == removal.uid and not text(live, "metadata", "deletionTimestamp")


async def _is_still_listed(api: Api, graph: Graph, removal: Removal) -> bool:
    """Whether a Kustomization has the object in its inventory, and so prunes it with no help."""
    root = removal.release
    resender, kind = deployer_for(root).resender, graph.kinds.get(root.kind)
    body = await api.get(kind, *root[1:]) if resender and kind else None
    return bool(resender and body and removal.target in (resender.progress(body).listed or ()))


async def _cancel(graph: Graph, store: Store, removal: Removal) -> None:
    """Store the cancellation, and then drop the delete's record.

    The cancellation gets that record's ownerReferences, so that it too goes when pruneguard is uninstalled.
    """
    record = removal.record
    assert record
    store.owners = store.owners_of(record)
    at = max(time.time(), record.at)  # this machine's clock may be behind the server's
    await store.save(cancellation_of(removal, _CANCELLED, at))
    # The server may rewrite the record meanwhile, and a drop of an older version fails.
    while (current := graph.records.get(type(record), record.uid)) and not await store.drop(current):
        await store.refresh_one(current)
