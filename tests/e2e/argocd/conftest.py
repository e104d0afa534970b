"""Gives a test each Argo CD in turn: the stand-in, and the real one where a setting names it."""

import os

import pytest

from lab.argocd import installation
from lab.argocd.programs import FOLDER_VARIABLE
from tests.e2e.flux.referee import Referee

# With `skip`, unlike `skipif`, the summary has one line for each file.
SKIP = pytest.mark.skip(reason=f"{FOLDER_VARIABLE} names no folder with the real Argo CD")
REAL = pytest.param(True, id="real", marks=[] if os.environ.get(FOLDER_VARIABLE) else [SKIP])


@pytest.fixture(params=[pytest.param(False, id="stand-in"), REAL])
def real(request):
    return request.param


@pytest.fixture
def argocd(lab, real):
    return installation.shared(lab, real=real)


@pytest.fixture
def repo(argocd):
    with argocd.repository() as repo:
        yield repo


@pytest.fixture(scope="module")
def referee(lab):
    with Referee(lab) as referee:
        yield referee
