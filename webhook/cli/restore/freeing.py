"""`pruneguard confirm pv/NAME` for a kept volume, which frees it at once."""

from collections.abc import Callable

from webhook.cli.exits import FINDING, Refused, fail, run_or_exit
from webhook.cli.options import Source
from webhook.cli.snapshot import reconnect
from webhook.cli.terminal import Terminal
from webhook.cluster.discovery import VOLUMES
from webhook.cluster.errors import ApiError
from webhook.cluster.events import Events
from webhook.graph.graph import Graph
from webhook.graph.kept_volumes import KeptState, KeptVolume
from webhook.graph.node import Node
from webhook.volumes.choice import holder_of
from webhook.volumes.marks import freeing
from webhook.volumes.words import name_volume


def free_now(
    source: Source, host: str, graph: Graph, volume: Node, kept: KeptVolume, get_consent: Callable[[], str]
) -> None:
    """`get_consent` returns the user's reason, or exits."""
    terminal, named = Terminal(), f"the {name_volume(kept)} of {kept.claim}"
    if kept.state is KeptState.FREED:
        terminal.say(f"pruneguard has freed {named} already.")
        return
    if holder_of(graph, kept) or not graph.knows(kept.claim.kind):
        fail(f"nothing was freed: {named} may be in use for as long as that claim exists", FINDING)
    terminal.say((f"Freeing {named} destroys its data for good.", "bold red"))
    reason = get_consent()

    async def free() -> None:
        async with reconnect(source, host) as api:
            try:
                await api.patch(VOLUMES, "", kept.name, freeing(kept))
            except ApiError as error:
                if error.code != 409:
                    raise
                raise Refused("nothing was freed: the volume has changed meanwhile") from None
            events = Events(api, source.own_namespace, graph.kinds)
            await events.write_now(volume.ref, volume.uid, "VolumeFreed", f"A user frees {named}: {reason}")

    run_or_exit(free())
    terminal.say(("Freed. Its provisioner now deletes the disk and the volume.", "green"))
