"""Gives a test each Flux in turn: both stand-ins, and both real versions where a setting names them."""

import os

import pytest

from lab.flux.programs import FOLDER_VARIABLE
from lab.flux.shard import VERSIONS
from lab.standins import everything
from tests.e2e.flux.referee import Referee

NEEDS_PROGRAMS = pytest.mark.skipif(
    not os.environ.get(FOLDER_VARIABLE),
    reason=f"{FOLDER_VARIABLE} names no folder of Flux's real controllers",
)
FLUXES = [pytest.param((version, False), id=f"stand-in-{version}") for version in VERSIONS] + [
    pytest.param((version, True), id=f"real-{version}", marks=NEEDS_PROGRAMS) for version in VERSIONS
]


@pytest.fixture(scope="module", params=FLUXES)
def flux(request, lab):
    version, real = request.param
    return everything.of(lab).flux.shared(version, real=real)


@pytest.fixture
def repo(flux):
    with flux.repository() as repo:
        yield repo


@pytest.fixture(scope="module")
def referee(lab):
    with Referee(lab) as referee:
        yield referee
