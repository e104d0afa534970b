"""Gives a test each Flux in turn: both stand-ins, and both real versions where a setting names them."""

import pytest

from lab.standins import everything
from tests.e2e.flux.fluxes import FLUXES
from tests.e2e.flux.referee import Referee


@pytest.fixture(params=FLUXES)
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
