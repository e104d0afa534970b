import pytest

from tests.support.repositories import Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")
