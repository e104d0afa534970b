import pytest

from lab.charts import ChartServer
from tests.support import repositories
from tests.support.helm_releases import WITH_CLAIM, WITHOUT_CLAIM


@pytest.fixture(autouse=True)
def programs(monkeypatch, tmp_path):
    """The lab's programs, with an empty cache and no login."""
    homes = {name: str(tmp_path / name) for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "DOCKER_CONFIG")}
    for name, value in (repositories.programs() | homes).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def repo(tmp_path, programs):
    return repositories.Repo(tmp_path / "repo")


@pytest.fixture
def server(tmp_path):
    """It has the chart `db`, whose second major version has no claim."""
    with ChartServer(git=tmp_path) as server:
        server.publish("db", "1.0.0", WITH_CLAIM)
        server.publish("db", "1.1.0", WITH_CLAIM)
        server.publish("db", "2.0.0", WITHOUT_CLAIM)
        yield server
