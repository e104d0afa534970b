"""No seeded history of ordinary commits ends worse with pruneguard than without. `-rP` shows each result."""

from lab.histories.flux import under_flux
from tests.e2e.flux.fluxes import with_stand_in
from tests.support.histories import worse_than_unguarded


@with_stand_in("1.9")
def test_no_history_ends_worse_than_unguarded(lab, guard, flux):
    assert worse_than_unguarded(lab, guard, under_flux(lab, flux), "1,3,5", real=flux.real) == []
