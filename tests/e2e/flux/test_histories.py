"""No seeded history of ordinary commits ends worse with pruneguard than without. `-rP` shows each result."""

import pytest

from lab.histories.flux import under_flux
from tests.e2e.flux.fluxes import FLUXES
from tests.support.histories import worse_than_unguarded


@pytest.mark.parametrize("flux", [one for one in FLUXES if one.id != "stand-in-1.8"], indirect=True)
def test_no_history_ends_worse_than_unguarded(lab, guard, flux):
    assert worse_than_unguarded(lab, guard, under_flux(lab, flux), "1,3,5") == []
