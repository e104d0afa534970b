"""The CRDs that a test's control plane starts with."""

from lab.scenarios.any_operator import EARLY_DEFINITION
from lab.scenarios.chartparts import without_descriptions
from lab.standins import everything


def initial_crds():
    return without_descriptions([*everything.crds(), EARLY_DEFINITION])
