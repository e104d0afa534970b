import os

import pytest

from lab.binaries import binary
from tests.support import repositories
from tests.support.repositories import Repo


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    for name, value in repositories.programs().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def repo(tmp_path, programs):
    return Repo(tmp_path / "repo")


@pytest.fixture
def kustomize_runs(tmp_path, monkeypatch, programs):
    """Gives the number of times that the real kustomize has been started."""
    log, script = tmp_path / "runs", tmp_path / "bin" / "kustomize"
    log.touch()
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\necho >> "{log}"\nexec "{binary("kustomize")}" "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
    return lambda: len(log.read_text())
