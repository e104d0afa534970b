"""Cancels deferred and pending deletes, by replacing the record of each with a `Cancellation`."""

import time
from collections.abc import Sequence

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
from webhook.graph.refs import Ref
from webhook.postponed.record import Postponed, all_postponed
from webhook.postponed.reports import dropped_event, unreadable_records
from webhook.postponed.states import Result, State

_CANCELLED = Result(State.CANCELLED, "a user has run `pruneguard cancel`")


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
        named = _postponed_for(graph, ref)
        if not named:
            raise Refused(
                f"no delete of {ref} is deferred or pending. `pruneguard status` lists those that are"
            )
        if dry_run:
            for postponed in named:
                terminal.say(f"Would cancel the delete of {postponed.target}.")
            return
        events = Events(api, source.own_namespace, graph.kinds)
        for postponed in named:
            await _cancel(graph, store, postponed)
            # Check before saying that the object stays: the leader may have been deleting it at that moment.
            if not await _still_exists(api, graph, postponed):
                terminal.say((f"{postponed.target} has been deleted already.", "yellow"))
            elif await _is_still_listed(api, graph, postponed):
                terminal.say(
                    (f"{postponed.source} still lists {postponed.target}, and may delete it.", "yellow")
                )
            else:
                terminal.say(f"Cancelled the delete of {postponed.target}. It stays.")
                await events.write_now(*dropped_event(graph, postponed, _CANCELLED))
    root = named[0].source
    if others := _postponed_for(graph, root):
        more = counted(len(others), f"more {'deferred' if others[0].is_deferred else 'pending'} delete")
        terminal.say(f"{root} has {more}. To drop all:")
        terminal.commands("  ", [pruneguard_command(graph, "cancel", root, source.own_namespace)])


def _postponed_for(graph: Graph, ref: Ref) -> list[Postponed]:
    """The deferred and pending deletes of the object `ref`, or those that were sent for it as a root.

    A Kustomization can be both. If its own delete is pending, that one is meant, and not those of its
    objects.
    """
    found = all_postponed(graph)
    own = [one for one in found if one.target == ref]
    return own or [one for one in found if ref in (one.source, one.owner)]


async def _still_exists(api: Api, graph: Graph, postponed: Postponed) -> bool:
    kind = graph.kinds.get(postponed.target.kind)
    live = await api.get(kind, *postponed.target[1:], metadata_only=True) if kind else None
    return text(live, "metadata", "uid") == postponed.uid and not text(live, "metadata", "deletionTimestamp")


async def _is_still_listed(api: Api, graph: Graph, postponed: Postponed) -> bool:
    """Whether the root still has the object among those that it prunes, and so does that with no help."""
    root = postponed.source
    if not deployer_for(root).can_forget:
        return graph.get(root) is not None
    resender, kind = deployer_for(root).resender, graph.kinds.get(root.kind)
    body = await api.get(kind, *root[1:]) if resender and kind else None
    return bool(resender and body and postponed.target in (resender.progress(body).listed or ()))


async def _cancel(graph: Graph, store: Store, postponed: Postponed) -> None:
    """Store the cancellation, and then drop the delete's record.

    The cancellation gets that record's ownerReferences, so that it too goes when pruneguard is uninstalled.
    """
    record = postponed.stored
    store.owners = store.owners_of(record)
    at = max(time.time(), record.at)  # this machine's clock may be behind the server's
    await store.save(postponed.cancellation(_CANCELLED, at))
    # The server may rewrite the record meanwhile, and a drop of an older version fails.
    while (current := graph.records.get(type(record), record.uid)) and not await store.drop(current):
        await store.refresh_one(current)
