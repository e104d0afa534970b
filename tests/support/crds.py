"""The CRDs that a test's control plane starts with."""

import functools

from lab.scenarios.helm.chartparts import without_descriptions
from lab.scenarios.operators.any_operator import EARLY_DEFINITION
from lab.scenarios.operators.olm_operator import VERSION_DEFINITION
from lab.standins import everything


@functools.cache
def initial_crds():
    return without_descriptions([*everything.crds(), EARLY_DEFINITION, VERSION_DEFINITION])
