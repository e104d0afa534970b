"""Gives a test each Argo CD in turn: the stand-in, and the real one where a setting names it.

`repo` is a real Git repository, and works like Flux's: the folder `root` is an app of apps, whose children
come from `repo.application` and `repo.application_set`.

Nothing polls. A commit refreshes each Application, as a Git host's webhook does; pass `refresh=False` and
call `repo.refresh` to choose who sees it first. `repo.sync` syncs by hand. A failed sync is retried five
times, a second apart, where upstream takes five minutes.

For an installation to stop, or in an enforced Namespace, use `ArgoCd(lab, real=real, mode="enforce")`.
`argocd.repository(spoke=other_lab)` deploys to another control plane.
"""

import os

import pytest

from lab.argocd import installation
from lab.argocd.programs import FOLDER_VARIABLE

# With `skip`, unlike `skipif`, the summary has one line for each file.
SKIP = pytest.mark.skip(reason=f"{FOLDER_VARIABLE} names no folder with the real Argo CD")
REAL = pytest.param(True, id="real", marks=[] if os.environ.get(FOLDER_VARIABLE) else [SKIP])
# For what the stand-in cannot do, or where it would only repeat a unit test.
ONLY_REAL = pytest.mark.parametrize("real", [REAL])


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
