"""The four kinds of Flux that a test can run on, as parameters of the `flux` fixture."""

import os

import pytest

from lab.flux.programs import FOLDER_VARIABLE
from lab.flux.shard import VERSIONS

# With `skip`, unlike `skipif`, the summary has one line for each file.
SKIP = pytest.mark.skip(reason=f"{FOLDER_VARIABLE} names no folder of Flux's real controllers")
NEEDS_PROGRAMS = [] if os.environ.get(FOLDER_VARIABLE) else [SKIP]
FLUXES = [pytest.param((version, False), id=f"stand-in-{version}") for version in VERSIONS] + [
    pytest.param((version, True), id=f"real-{version}", marks=NEEDS_PROGRAMS) for version in VERSIONS
]
