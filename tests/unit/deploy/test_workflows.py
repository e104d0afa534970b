"""The GitHub Actions workflows."""

import subprocess

from lab.binaries import binary
from tests.support.paths import ROOT


def test_actionlint_finds_nothing():
    workflows = sorted((ROOT / ".github" / "workflows").glob("*.yaml"))
    assert workflows
    result = subprocess.run([binary("actionlint"), *workflows], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
