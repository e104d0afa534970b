"""Plays reports side by side in one lab. All are set up before pruneguard starts."""

import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.bench.report import progress
from lab.guard import Guard
from lab.lab import Lab
from lab.reports.play import Ending, Play, Report
from lab.scenarios.helm.chartparts import without_descriptions
from lab.standins import everything
from lab.standins.kubelet.node import Kubelet

# With more at once, the lab's programs would time out on two cores.
_SET_UP_AT_ONCE = 12
_SECONDS_BETWEEN_STARTS = 0.5
# Nobody deletes anything in the very moment at which pruneguard has started.
_SECONDS_AFTER_START = 5


def run(cases: Sequence[tuple[Report, str]], transcripts: Path | None = None) -> list[Play]:
    """Play each report in the given variant. pruneguard runs unless all are unguarded."""
    with Lab(crds=without_descriptions(everything.crds())) as lab:
        everything.start(lab)
        Kubelet.of(lab)
        plays = [Play(lab, report, variant) for report, variant in cases]
        progress(f"setting up {len(plays)} rebuilds")
        with ThreadPoolExecutor(_SET_UP_AT_ONCE) as pool:
            for play in plays:
                pool.submit(_attempt, play, play.set_up)
        if any(play.variant != "unguarded" for play in plays):
            lab.cleanup.enter_context(Guard(lab))
            time.sleep(_SECONDS_AFTER_START)

        def finish(play: Play) -> None:
            started = time.monotonic()
            if play.ending is not Ending.BROKEN:
                _attempt(play, play.play)
            took, problems = time.monotonic() - started, "; ".join(play.problems)
            progress(f"{play.report.source}, {play.variant}: {play.ending} in {took:.0f} s. {problems}")
            if transcripts:
                text = "\n".join([*play.transcript, "Events:", *play.events(), play.ending, problems])
                (transcripts / f"{play.report.story.__name__}.{play.variant}.txt").write_text(text)

        with ThreadPoolExecutor(len(plays)) as pool:
            for play in (one for one in plays if not one.report.alone):
                pool.submit(finish, play)
                time.sleep(_SECONDS_BETWEEN_STARTS)
        for play in (one for one in plays if one.report.alone):
            finish(play)
        return plays


def _attempt(play: Play, action: Callable[[], None]) -> None:
    try:
        action()
    except Exception as error:
        play.ending = Ending.BROKEN
        play.problems.append(repr(error)[:300])
        play.transcript.append(traceback.format_exc())
