"""Kept volumes in words, with the commands that restore and free them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.formatting.commands import merge_patch, shell_word, with_cluster
from webhook.formatting.repair import Repair
from webhook.formatting.text import counted, listing, printable, size_in_words, timestamp
from webhook.graph.graph import Graph
from webhook.graph.kept_volumes import KEPT, KeptState, KeptVolume
from webhook.graph.node import Node
from webhook.graph.refs import VOLUME, Ref
from webhook.needs.view import View
from webhook.volumes.choice import can_be_kept, holder_of, is_overdue, kept_volumes
from webhook.volumes.marks import freeing

MAX_COMMANDS = 5
# For a command, which cannot see the server's settings.
KEPT_IF_ON = "pruneguard keeps each volume for a time, unless it is down or is configured not to."


def name_volume(kept: KeptVolume) -> str:
    return f"volume {kept.name} ({size_in_words(kept.size)})"


def restore_command(kept: KeptVolume, *, is_only: bool) -> str:
    """It names the volume, unless that `is_only` one that is kept for its claim."""
    claim = f"{shell_word(f'pvc/{kept.claim.name}')} -n {shell_word(kept.claim.namespace)}"
    return with_cluster(f"pruneguard restore {claim if is_only else shell_word(f'pv/{kept.name}')}")


def free_command(kept: KeptVolume) -> str:
    return with_cluster(f"pruneguard confirm {shell_word(f'pv/{kept.name}')}")


def kept_lines(kept: KeptVolume, *, is_only: bool) -> list[str]:
    """For whoever deletes the claim."""
    said = f"pruneguard keeps its {name_volume(kept)} until {timestamp(kept.until)}."
    return [printable(said), "To get the data back:", f"  {restore_command(kept, is_only=is_only)}"]


def cascade_lines(graph: Graph, lost: Sequence[Node], until: float) -> list[str]:
    """For whoever deletes something that takes claims. Each volume is kept when its claim's delete comes."""
    claims = [node.ref for node in lost if can_be_kept(graph, node)]
    if not claims:
        return []
    namespaces = sorted({claim.namespace for claim in claims})[:MAX_COMMANDS]
    said = f"pruneguard keeps {counted(len(claims), 'volume')} of those until {timestamp(until)}."
    return [f"{said} To get the data back:", *(f"  pruneguard restore ns/{name}" for name in namespaces)]


def new_claim_lines(volumes: Sequence[KeptVolume], *, is_only: bool) -> list[str]:
    """For whoever creates a claim whose name has kept volumes. The first is the one to recommend."""
    kept = volumes[0]
    return [
        printable(
            f"{kept.claim} does not get the data of the claim that was deleted at {timestamp(kept.at)}."
        ),
        printable(f"That is kept on {name_volume(kept)} until {timestamp(kept.until)}."),
        "To swap it in:",
        f"  {restore_command(kept, is_only=is_only)}",
    ]


def leak_lines(kept: KeptVolume) -> list[str]:
    """For whoever deletes a kept volume."""
    return [
        printable(f"pruneguard keeps {name_volume(kept)} of {kept.claim}. Deleting it would leak its disk."),
        "To delete both the disk and the volume, once its claim has gone:",
        f"  {free_command(kept)}",
        f"To take the volume over, remove its label {KEPT}.",
    ]


def how_to_free(volumes: Sequence[KeptVolume]) -> Repair:
    """The advice for a delete that takes what a provisioner needs in order to free these volumes."""
    names, until = listing([name_volume(one) for one in volumes]), max(one.until for one in volumes)
    action = f"Free the kept {names} first, which destroys the data, or wait until {timestamp(until)}."
    return Repair(action, tuple(map(free_command, volumes[:MAX_COMMANDS])), destructive=True)


class ShownVolume(NamedTuple):
    """A kept volume, as the commands list it."""

    kept: KeptVolume
    summary: str
    restore: str  # the command, or "" if it is too late
    free: str  # the command, or "" if it is too early or too late
    is_overdue: bool


def shown_volumes(view: View, about: Ref | None = None) -> list[ShownVolume]:
    """The kept volumes, or those of one claim, Namespace or volume. A claim that stays has lost nothing."""
    graph, shown = view.graph, []
    counts = Counter(one.claim for one in kept_volumes(graph))
    for kept in kept_volumes(graph, about):
        holder = holder_of(graph, kept)
        if holder and not holder.deleting:
            continue
        is_freed, overdue = kept.state is KeptState.FREED, is_overdue(kept, view.now)
        deleted = f"{kept.user} deleted {kept.claim} at {timestamp(kept.at)}."
        summary = printable(f"{deleted} Its {name_volume(kept)} {_fate(kept, overdue=overdue)}.")
        restore = "" if is_freed else restore_command(kept, is_only=counts[kept.claim] == 1)
        shown.append(
            ShownVolume(kept, summary, restore, "" if is_freed or holder else free_command(kept), overdue)
        )
    return shown


def _fate(kept: KeptVolume, *, overdue: bool) -> str:
    until = timestamp(kept.until)
    if kept.state is KeptState.FREED:
        return "is freed, but " + ("its provisioner fails to delete it" if overdue else "not deleted yet")
    if kept.state is KeptState.RESERVED:
        return "waits for a restore that has not finished, and is not freed meanwhile"
    if kept.state is KeptState.BOUND:
        return f"is kept until {until} at least, as the claim is still terminating"
    return f"should have been freed at {until}" if overdue else f"is kept until {until}"


def left_to_free(graph: Graph) -> Iterator[str]:
    """For whoever removes pruneguard, and so may have nothing but kubectl."""
    volumes = [one for one in kept_volumes(graph) if one.state is not KeptState.FREED]
    if volumes:
        yield "Nothing will free these kept volumes now. `pruneguard restore` still works. To free one:"
    for kept in volumes:
        patch = {"spec": freeing(kept)["spec"]}
        yield printable(f"  The {name_volume(kept)} of {kept.claim}:")
        yield f"    {merge_patch(graph, Ref(VOLUME, '', kept.name), patch)}"
