"""Plays several histories at once, each guarded and not, and has the referee rule on them."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from lab.api import Api, Object
from lab.guard import EXECUTABLE, Guard
from lab.histories.changes import describe
from lab.histories.manifests import CLAIM, STORAGE_CLASS
from lab.histories.referee import Result, Ruling, rule
from lab.histories.run import Run
from lab.lab import Lab
from lab.standins.loop import Loop
from lab.standins.metadata import manifest
from lab.wait import wait_for

_RUNS_AT_ONCE = 20


@dataclass(frozen=True)
class Stage:
    """The deployer that histories are played under."""

    # Prepares the run of a seed's history, guarded or not.
    new_run: Callable[[int, bool], Run[Any]]
    # They start once all runs are prepared.
    controllers: Iterable[contextlib.AbstractContextManager[object]]


@dataclass(frozen=True)
class Outcome:
    """How the two runs of one history have ended."""

    ruling: Ruling
    # One line.
    summary: str
    # The commits, and what was wrong after each of them in either run, with pruneguard's log.
    # Empty if the guarded run ended well without waiting for the deployer's interval.
    details: str


def play(lab: Lab, guard: Guard, stage: Stage, seeds: Iterable[int]) -> list[Outcome]:
    """Return each history with its ruling."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(Loop(lab.api, f"v1/{CLAIM}", functools.partial(_provision, lab.api)))
        runs = {seed: [stage.new_run(seed, guarded) for guarded in (True, False)] for seed in seeds}
        each = [run for pair in runs.values() for run in pair]
        for run in each:
            stack.callback(run.close)
        for controllers in stage.controllers:
            stack.enter_context(controllers)
        with ThreadPoolExecutor(_RUNS_AT_ONCE) as pool:
            list(pool.map(Run.play, each))
        outcomes: list[Outcome] = []

        def none_is_worse() -> bool:
            status = json.loads(lab.run(EXECUTABLE, "status", "-o", "json", check=False).stdout)
            log = guard.logs()
            outcomes[:] = [_judge(seed, status, log, *runs[seed]) for seed in runs]
            return all(outcome.ruling.result is not Result.WORSE for outcome in outcomes)

        # On a busy machine, a run that seemed to have stopped may only have been slow.
        with contextlib.suppress(TimeoutError):
            wait_for(none_is_worse, "the runs to end")
    return outcomes


def _judge(seed: int, status: Object, log: list[Object], guarded: Run[Any], unguarded: Run[Any]) -> Outcome:
    runs = {"guarded": guarded, "unguarded": unguarded}
    ends = {title: run.end(status) for title, run in runs.items()}
    ruling = rule(*ends.values())
    notes = [f"seed {seed}: {ruling.result}"]
    notes += ["kept a UID that the unguarded run lost"] if ruling.saved else []
    notes += ["the unguarded run differs from Git"] if ends["unguarded"].faults else []
    notes += [
        f"the {title} run needed the deployer's interval"
        for title, run in runs.items()
        if run.needed_interval
    ]
    lines = [*ruling.complaints, describe(guarded.commits)]
    for title, run in runs.items():
        lines.append(f"{title}, in {run.repo.namespace}:")
        for when, faults in (*enumerate(run.trace), ("all", ends[title].faults)):
            lines += [f"  after {when}: {name} {flaw}" for name, flaw in sorted(faults)]
        lines += [f"  lost {name}" for name in sorted(ends[title].lost)]
        lines += [f"  {name} waits for {sorted(causes)}" for name, causes in ends[title].refusals]
        lines += [f"  {message}" for message in run.messages()]
    lines += ["pruneguard's log:", *_log_lines(log, guarded.repo.namespace)]
    return Outcome(
        ruling, "; ".join(notes), "\n".join(lines) if ruling.complaints or guarded.needed_interval else ""
    )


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
