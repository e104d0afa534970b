"""Shows what a restore will do, asks, and carries it out."""

import asyncio
import sys
import time
from collections.abc import Sequence

import typer

from webhook.cli.exits import BAD_INPUT, FINDING, BadInput, Refused, fail, run_or_exit
from webhook.cli.options import Source
from webhook.cli.restore.plan import Restore, RestorePlan, check_rights, has_to_go, is_terminating, read_plan
from webhook.cli.restore.steps import Restoration
from webhook.cli.snapshot import reconnect
from webhook.cli.targets import resolve, split_target
from webhook.cli.terminal import Terminal
from webhook.cluster.api import Api
from webhook.cluster.discovery import CLAIMS, NAMESPACES, VOLUMES
from webhook.cluster.errors import ClusterError
from webhook.formatting.text import counted, printable, timestamp
from webhook.graph.fields import items, text
from webhook.graph.kept_volumes import KeptVolume
from webhook.graph.refs import Ref
from webhook.volumes.words import name_volume, restore_command

AT_ONCE = 8
LONGEST_PAUSE_SECONDS = 1


def restore_volumes(source: Source, words: Sequence[str], *, yes: bool, timeout: float) -> None:
    target, host, plan = run_or_exit(_read(source, words))
    terminal = Terminal()
    for volumes in plan.done:
        terminal.say(f"{volumes[0].claim} has been restored already.")
        _show_others(terminal, volumes)
    if not plan.restores:
        if not plan.done:
            fail(f"no volume is kept for {target}. `pruneguard status` lists those that are", FINDING)
        return
    if plan.creates_namespace:
        terminal.say(f"Namespace {plan.restores[0].kept.claim.namespace} will be created as it was.")
    for restore in plan.restores:
        _show(terminal, restore)
    if not yes and not sys.stdin.isatty():
        fail("nothing was restored: there is no terminal to ask on, so pass --yes", BAD_INPUT)
    if not yes and not typer.confirm(printable(f"Restore {counted(len(plan.restores), 'claim')} on {host}?")):
        fail("nothing was restored", FINDING)
    run_or_exit(_carry_out(source, host, plan, terminal, time.monotonic() + timeout))


async def _read(source: Source, words: Sequence[str]) -> tuple[Ref, str, RestorePlan]:
    word, name = split_target(words)
    async with Api.connect(source.kubeconfig, source.context) as api:
        try:
            target = resolve(
                [CLAIMS, NAMESPACES, VOLUMES], word, name, source.namespace or api.credentials.namespace
            )
        except BadInput:
            raise BadInput(f"only pvc/NAME, ns/NAME or pv/NAME can be restored; got {word!r}") from None
        plan = await read_plan(api, target)
        if plan.restores:
            await check_rights(api, plan)
        return target, api.credentials.host, plan


def _show(terminal: Terminal, restore: Restore) -> None:
    kept, others, present, pods = restore
    terminal.say((f"{kept.claim} gets its {name_volume(kept)} back.", "bold"))
    terminal.say(f"  {_origin(kept)}")
    if has_to_go(present, kept) and (volume := text(present, "spec", "volumeName")) != kept.name:
        created = text(present, "metadata", "creationTimestamp")
        terminal.say((f"  The claim of {created} is replaced. Its volume {volume} is kept too.", "yellow"))
    elif is_terminating(present):
        terminal.say(("  The deleted claim is still terminating, and has to go first.", "yellow"))
    for pod in pods:
        is_owned = any(one.get("controller") for one in items(pod, "metadata", "ownerReferences"))
        fate = "is restarted" if is_owned else "is deleted, and nothing will create it again"
        terminal.say((f"  Pod {text(pod, 'metadata', 'name')} {fate}.", "yellow"))
    _show_others(terminal, others)


def _origin(kept: KeptVolume) -> str:
    since, until = timestamp(kept.at - kept.lived), timestamp(kept.at)
    return f"It was in use from {since} to {until}, when {kept.user} deleted the claim."


def _show_others(terminal: Terminal, volumes: list[KeptVolume]) -> None:
    for kept in volumes:
        terminal.say(f"  Also kept: {name_volume(kept)}. {_origin(kept)} To have that one instead:")
        terminal.commands("    ", [restore_command(kept, is_only=False)])


async def _carry_out(
    source: Source, host: str, plan: RestorePlan, terminal: Terminal, deadline: float
) -> None:
    """One claim's failure holds up no other."""
    turns = asyncio.Semaphore(AT_ONCE)

    async def restore(api: Api, kept: KeptVolume) -> bool:
        restoration, pause, last = Restoration(api, kept), 0.0, ""
        try:
            while True:
                async with turns:
                    awaited = await restoration.step()
                if not awaited:
                    terminal.say((f"{kept.claim} has its data back.", "green"))
                    return True
                if time.monotonic() >= deadline:
                    raise Refused(f"timed out waiting for {awaited}")
                before, pause = (
                    pause,
                    min(pause * 1.5 + 0.02, LONGEST_PAUSE_SECONDS) if awaited == last else 0,
                )
                if before < pause == LONGEST_PAUSE_SECONDS:
                    terminal.say(f"{kept.claim}: waiting for {awaited}")
                last = awaited
                await asyncio.sleep(pause)
        except (Refused, ClusterError) as error:
            terminal.say((f"{kept.claim} is not restored: {error}", "red"))
            return False

    async with reconnect(source, host) as api:
        results = await asyncio.gather(*(restore(api, one.kept) for one in plan.restores))
    if not all(results):
        raise Refused(
            f"{counted(results.count(False), 'claim')} could not be restored. Run it again to go on"
        )
