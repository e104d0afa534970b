"""Plays the seeded histories that a setting names, and prints how each has ended."""

import os

from lab.histories.batch import play

SEEDS_VARIABLE = "PRUNEGUARD_LAB_HISTORIES"


def seeds(default):
    """Seeds and ranges of them, as in `7,20-39`."""
    chosen = os.environ.get(SEEDS_VARIABLE, default)
    ranges = ([*map(int, one.split("-"))] for one in chosen.split(","))
    return [seed for bounds in ranges for seed in range(bounds[0], bounds[-1] + 1)]


def worse_than_unguarded(lab, guard, stage, default_seeds, *, real):
    """The summaries of those that ended worse with pruneguard, or have no result.

    On a stand-in, the default seeds must end just as Git says, which needs no unguarded run to compare with.
    """
    failed, twice = [], real or SEEDS_VARIABLE in os.environ
    for outcome in play(lab, guard, stage, seeds(default_seeds), twice=twice):
        print(outcome.summary, flush=True)
        if outcome.details:
            print(outcome.details, end="\n\n", flush=True)
        if outcome.has_failed:
            failed.append(outcome.summary)
    return failed
