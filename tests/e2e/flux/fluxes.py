"""The four kinds of Flux and the two kinds of Flux Operator that a test can run on, as parameters."""

import os
from pathlib import Path

import pytest

from lab.flux.programs import FOLDER_VARIABLE
from lab.flux.shard import VERSIONS

# With `skip`, unlike `skipif`, the summary has one line for each file.
SKIP = pytest.mark.skip(reason=f"{FOLDER_VARIABLE} names no folder of Flux's real controllers")
NEEDS_PROGRAMS = [] if os.environ.get(FOLDER_VARIABLE) else [SKIP]
NEEDS_OPERATOR = NEEDS_PROGRAMS or pytest.mark.skipif(
    not Path(os.environ[FOLDER_VARIABLE], "flux-operator").exists(),
    reason=f"the folder in {FOLDER_VARIABLE} has no flux-operator",
)
OPERATORS = [pytest.param(False, id="stand-in"), pytest.param(True, id="real", marks=NEEDS_OPERATOR)]
FLUXES = [pytest.param((version, False), id=f"stand-in-{version}") for version in VERSIONS] + [
    pytest.param((version, True), id=f"real-{version}", marks=NEEDS_PROGRAMS) for version in VERSIONS
]


def with_stand_in(version):
    """The mark of a test that runs on both real versions, and on this one stand-in.

    The versions differ only in what they do after a refused prune, and `tests/unit/postponed` plays both.
    """
    chosen = [one for one in FLUXES if one.id == f"stand-in-{version}" or one.id.startswith("real")]
    return pytest.mark.parametrize("flux", chosen, indirect=True)


def if_real(flux, *scenarios):
    """Scenarios that only the real controllers play: on a stand-in, they would repeat a unit test."""
    return scenarios if flux.real else ()
