"""The CRDs that a test's control plane starts with."""

from lab.scenarios.any_operator import EARLY_DEFINITION
from lab.standins import everything


def initial_crds():
    """Without their descriptions. Those are most of the bytes, which every server and command has to list."""
    return [_without_descriptions(one) for one in (*everything.crds(), EARLY_DEFINITION)]


def _without_descriptions(value):
    if isinstance(value, list):
        return [_without_descriptions(one) for one in value]
    if not isinstance(value, dict):
        return value
    # A `description` that is a mapping is the schema of a field of that name.
    kept = (key for key in value if key != "description" or isinstance(value[key], dict))
    return {key: _without_descriptions(value[key]) for key in kept}
