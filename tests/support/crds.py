"""The CRDs that a test's control plane starts with."""

import functools

from lab.scenarios.helm.chartparts import crd, without_descriptions
from lab.scenarios.operators.any_operator import EARLY_DEFINITION
from lab.scenarios.operators.olm_operator import VERSION_DEFINITION
from lab.standins import everything

# A kind that the garbage collector knows from the start, for the one test that deletes it.
DOOMED_DEFINITION = crd("Mayfly", "early.example.com")


@functools.cache
def initial_crds():
    return without_descriptions([*everything.crds(), EARLY_DEFINITION, DOOMED_DEFINITION, VERSION_DEFINITION])
