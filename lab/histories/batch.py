"""Plays several histories at once, each guarded and not, and has the referee rule on them."""

import contextlib
import functools
import itertools
import json
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from lab.api import Api, Object
from lab.guard import EXECUTABLE, Guard
from lab.histories.changes import describe
from lab.histories.manifests import CLAIM, STORAGE_CLASS
from lab.histories.referee import End, Result, rule
from lab.histories.run import Run
from lab.lab import Lab
from lab.standins.loop import Loop
from lab.standins.metadata import manifest

# The histories that have ended are judged together this often, as `pruneguard status` is costly.
_ROUND_SECONDS = 20
# On a busy machine, a run that seemed to have stopped may only have been slow.
_GRACE_SECONDS = 60


@dataclass(frozen=True)
class Stage:
    """The deployer that histories are played under."""

    # Prepares the run of a seed's history, guarded or not.
    new_run: Callable[[int, bool], Run[Any]]
    # They start once all runs are prepared.
    controllers: Iterable[contextlib.AbstractContextManager[object]]
    histories_at_once: int = 10


@dataclass(frozen=True)
class Outcome:
    """How the two runs of one history have ended."""

    # Whether it is worse than unguarded, or has no result as a run could not be played.
    has_failed: bool
    # One line.
    summary: str
    # The commits, and what was wrong after each of them in either run, with pruneguard's log.
    # Empty if the guarded run ended well without waiting for the deployer's interval.
    details: str


def play(lab: Lab, guard: Guard, stage: Stage, seeds: Iterable[int], *, twice: bool) -> Iterator[Outcome]:
    """Give each history's outcome as it ends. Unless `twice`, the unguarded run is taken to be flawless."""
    guards = (True, False) if twice else (True,)
    with contextlib.ExitStack() as stack:
        stack.enter_context(Loop(lab.api, f"v1/{CLAIM}", functools.partial(_provision, lab.api)))
        runs = {seed: [stage.new_run(seed, guarded) for guarded in guards] for seed in seeds}
        for run in itertools.chain(*runs.values()):
            stack.callback(run.close)
        for controllers in stage.controllers:
            stack.enter_context(controllers)
        pool = ThreadPoolExecutor(2 * stage.histories_at_once)
        stack.callback(pool.shutdown, cancel_futures=True)
        plays = {seed: [pool.submit(run.play) for run in pair] for seed, pair in runs.items()}
        ended_at: dict[int, float] = {}
        while plays:
            wait(itertools.chain(*plays.values()), _ROUND_SECONDS)
            ended = [seed for seed, pair in plays.items() if all(map(Future.done, pair))]
            if not ended:
                continue
            status = json.loads(lab.run(EXECUTABLE, "status", "-o", "json", check=False).stdout)
            log, now = guard.logs(), time.monotonic()
            for seed in ended:
                errors = [error for one in plays[seed] if (error := one.exception())]
                outcome = _judge(seed, status, log, errors, *runs[seed])
                if errors or not outcome.has_failed or now > ended_at.setdefault(seed, now) + _GRACE_SECONDS:
                    del plays[seed]
                    for run in runs[seed]:
                        run.pause()
                    yield outcome


def _judge(
    seed: int,
    status: Object,
    log: list[Object],
    errors: list[BaseException],
    guarded: Run[Any],
    unguarded: Run[Any] | None = None,
) -> Outcome:
    runs = {"guarded": guarded} | ({"unguarded": unguarded} if unguarded else {})
    ends = {"unguarded": End()} | {title: run.end(status) for title, run in runs.items()}
    ruling = rule(ends["guarded"], ends["unguarded"])
    notes = [f"seed {seed}: {'no result' if errors else ruling.result}"]
    notes += ["kept a UID that the unguarded run lost"] if ruling.saved else []
    notes += ["the unguarded run differs from Git"] if ends["unguarded"].faults else []
    notes += [
        f"the {title} run needed the deployer's interval"
        for title, run in runs.items()
        if run.needed_interval
    ]
    troubles = [*("".join(traceback.format_exception(error)) for error in errors), *ruling.complaints]
    lines = [*troubles, describe(guarded.commits)]
    for title, run in runs.items():
        lines.append(f"{title}, in {run.repo.namespace}:")
        for when, faults in (*enumerate(run.trace), ("all", ends[title].faults)):
            lines += [f"  after {when}: {name} {flaw}" for name, flaw in sorted(faults)]
        lines += [f"  lost {name}" for name in sorted(ends[title].lost)]
        lines += [f"  {name} waits for {sorted(causes)}" for name, causes in ends[title].refusals]
        lines += [f"  {message}" for message in run.messages()]
    lines += ["pruneguard's log:", *_log_lines(log, guarded.repo.namespace)]
    details = "\n".join(lines) if troubles or guarded.needed_interval else ""
    return Outcome(bool(errors) or ruling.result is Result.WORSE, "; ".join(notes), details)


def _log_lines(log: list[Object], repository: str) -> list[str]:
    """The entries that name a run's objects, each the first time that it says something."""
    said: dict[str, str] = {}
    for entry in log:
        values = (str(value).partition("\n")[0] for key, value in entry.items() if key != "time")
        said.setdefault(" ".join(values), entry["time"])
    return [f"  {at} {text.replace(repository, 'fleet')}" for text, at in said.items() if repository in text]


def _provision(api: Api, claim: Object) -> None:
    """Give a history's new claim a volume that would be destroyed with it."""
    spec, metadata = claim["spec"], claim["metadata"]
    if spec.get("storageClassName", "").startswith(STORAGE_CLASS) and "volumeName" not in spec:
        volume = {field: spec[field] for field in ("accessModes", "storageClassName")}
        volume |= {"capacity": spec["resources"]["requests"], "persistentVolumeReclaimPolicy": "Delete"}
        volume["csi"] = {"driver": "storage.lab.invalid", "volumeHandle": metadata["uid"]}
        volume["claimRef"] = {field: metadata[field] for field in ("name", "namespace", "uid")}
        api.apply(manifest("v1/PersistentVolume", f"pvc-{metadata['uid']}", spec=volume))
