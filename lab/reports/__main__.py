"""Plays a sample of reports, and prints how each one ends."""

import argparse
import importlib
import pkgutil
from collections import Counter
from pathlib import Path

from lab.reports import samples
from lab.reports.play import LABELS, Ending, Play, Report
from lab.reports.run import run


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab.reports", description=__doc__)
    parser.add_argument("sample", choices=[one.name for one in pkgutil.iter_modules(samples.__path__)])
    parser.add_argument("--only", nargs="+", metavar="STORY", help="play only the functions of these names")
    parser.add_argument("--variants", nargs="+", choices=list(LABELS), default=list(LABELS))
    parser.add_argument("--transcripts", type=Path, metavar="DIR", help="write down what each user saw")
    arguments = parser.parse_args()
    reports: list[Report] = importlib.import_module(f"{samples.__name__}.{arguments.sample}").REPORTS
    if unknown := set(arguments.only or ()) - {report.story.__name__ for report in reports}:
        parser.error(f"the sample has no story {min(unknown)!r}")
    reports = [report for report in reports if not arguments.only or report.story.__name__ in arguments.only]
    if arguments.transcripts:
        arguments.transcripts.mkdir(parents=True, exist_ok=True)
    plays: list[Play] = []
    # The unguarded plays get a lab in which pruneguard never runs.
    for variants in (["unguarded"], ["enforce", "protect"]):
        if cases := [(report, one) for one in variants if one in arguments.variants for report in reports]:
            plays += run(cases, arguments.transcripts)
    for report in reports:
        endings = (f"{play.variant}: {play.ending:18}" for play in plays if play.report is report)
        print(f"{report.source:48}", *endings)
    for variant in arguments.variants:
        counts = Counter(play.ending for play in plays if play.variant == variant)
        well = len(reports) - counts[Ending.BAD] - counts[Ending.BROKEN]
        each = ", ".join(f"{counts[ending]} {ending}" for ending in Ending if counts[ending])
        print(f"{variant}: {well} of {len(reports)} end well ({each})")
    if any(play.ending is Ending.BROKEN for play in plays):
        parser.exit(1, "A rebuild has failed to play, so these counts are incomplete.\n")


if __name__ == "__main__":
    main()
