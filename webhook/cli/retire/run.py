"""Names what only pruneguard keeps, unregisters it, and lists the deletes that it leaves to the user."""

import asyncio

import typer

from webhook.cli.exits import BadInput, run_or_exit
from webhook.cli.options import Source
from webhook.cli.own_profiles import load_catalog
from webhook.cli.retire.volumes import keep_held_volumes
from webhook.cli.snapshot import Snapshot, connect
from webhook.cluster.api import Api
from webhook.cluster.discovery import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from webhook.cluster.errors import ClusterError
from webhook.cluster.store import read_records
from webhook.controllers.registration.webhooks import NAME
from webhook.formatting.text import listing, printable
from webhook.graph.fields import text
from webhook.messages.retirement import kept_only_by_pruneguard
from webhook.postponed.reports import left_to_user

READ_SECONDS = 45  # the chart's hook has 120 s in all
_UNKNOWN = "pruneguard may be all that keeps some protected objects. That could not be checked"


def retire_from(source: Source, yes: bool) -> None:
    # This comes first, because the garbage collector may take those objects the moment that it is allowed to.
    snapshot, lines = run_or_exit(_what_is_kept(source))
    for line in lines:
        typer.echo(line)
    if not yes:
        typer.confirm("Delete pruneguard's webhook configurations, so that nothing is guarded?", abort=True)
    run_or_exit(_unregister_and_list(source, snapshot))


async def _what_is_kept(source: Source) -> tuple[Snapshot | None, list[str]]:
    """A cluster that cannot be read in full is reported. It must not keep pruneguard from being removed."""
    async with connect(source) as api:
        try:
            async with asyncio.timeout(READ_SECONDS):
                snapshot = await Snapshot.take(api, source, load_catalog(source.profiles))
        except (BadInput, ClusterError, TimeoutError) as error:
            return None, [printable(f"{_UNKNOWN}: {str(error) or f'no answer in {READ_SECONDS} s'}")]
    lines = list(kept_only_by_pruneguard(snapshot.view()))
    if snapshot.unread:
        lines.append(f"{_UNKNOWN} for {listing(snapshot.unread)}, which cannot be listed.")
    return snapshot, lines


async def _unregister_and_list(source: Source, snapshot: Snapshot | None) -> None:
    async with connect(source) as api:
        for line in await keep_held_volumes(api, snapshot) if snapshot else ():
            typer.echo(line)
        was_registered = await _unregister(api)
        typer.echo("pruneguard is unregistered." if was_registered else "pruneguard was not registered.")
        graph, _ = await read_records(api, source.own_namespace)
    typer.echo("\n".join(left_to_user(graph, source.own_namespace)) or "No delete is deferred.")


async def _unregister(api: Api) -> int:
    """Delete both webhook configurations, and return how many there were."""
    deleted = 0
    for kind in (VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS):
        if live := await api.get(kind, "", NAME, metadata_only=True):
            deleted += await api.delete(kind, "", NAME, uid=text(live, "metadata", "uid"))
    return deleted
