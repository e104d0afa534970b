"""The lock files that the image installs."""

import pytest

from tests.support.paths import ROOT


@pytest.mark.parametrize("name", ["requirements.lock", "requirements-build.lock"])
def test_every_pin_has_a_hash_and_is_the_version_that_the_tests_run_on(name):
    tested = {line.split()[0] for line in (ROOT / "requirements-dev.lock").read_text().splitlines()}
    pins = (ROOT / name).read_text().replace("\\\n", " ").splitlines()
    assert pins
    assert [pin for pin in pins if "--hash=sha256:" not in pin or "://" in pin] == []
    assert {pin.split()[0] for pin in pins} - tested == set()
