"""Gives a test each Flux in turn: both stand-ins, and both real versions where a setting names them.

Each takes only the objects with its own `sharding.fluxcd.io/key`. `repo.commit({"root": [app], "app":
[data]})` replaces the whole tree, and waits until Flux has settled; pass `wait=False` to look in between.
`repo.kustomization("app")` makes the Kustomization of a folder.

The controllers have no Pod, and back off for at most 1 s where upstream takes up to 15 minutes. So a test of
how soon a refused deletion finishes needs its own: `flux.private(retries=(3600, 3600))`.
"""

import pytest

from lab.standins import everything
from tests.e2e.flux.fluxes import FLUXES


@pytest.fixture(params=FLUXES)
def flux(request, lab):
    version, real = request.param
    return everything.of(lab).flux.shared(version, real=real)


@pytest.fixture
def repo(flux):
    with flux.repository() as repo:
        yield repo
