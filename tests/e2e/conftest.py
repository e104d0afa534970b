"""The lab that tests share, and the pruneguard servers that tests put in front of it."""

import contextlib

import pytest

from lab import sandbox, verdicts
from lab.guard import EXECUTABLE, Guard
from lab.lab import Lab
from lab.standins import everything
from lab.standins.kubelet.node import Kubelet
from lab.traffic import held_secret
from tests.support.crds import initial_crds
from tests.support.forks import Fork
from tests.support.overlap import run_with_the_others
from tests.support.referee import Referee

# Each server and each command lists what earlier tests have left, and controllers keep retrying it.
MOST_NAMESPACES = 150

sandbox.STARTERS[EXECUTABLE] = Fork


class SharedLab:
    """A lab and its default server, which test files use in turn until it has filled up."""

    def __init__(self):
        self._stack = contextlib.ExitStack()
        self.lab = self.guard = None

    def renew_if_full(self):
        if self.lab and len(self.lab.api.list("Namespace")) <= MOST_NAMESPACES:
            return
        self.close()
        lab = self._stack.enter_context(Lab(crds=initial_crds()))
        everything.start(lab)
        Kubelet.of(lab)
        self.lab, self.guard = lab, self._stack.enter_context(contextlib.closing(Guard(lab)))

    def close(self):
        self.lab = self.guard = None
        self._stack.close()


def pytest_configure(config):
    config.addinivalue_line("markers", "overlap(*shared_fixtures): runs beside its file's other such tests")


def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("overlap"):
        return None
    run_with_the_others(pyfuncitem, pyfuncitem.funcargs["request"])
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A lab's logs go with it, so a failure shows the end of the shared server's."""
    report = yield
    if report.failed and (guard := item.funcargs.get("guard")):
        report.sections.append(("pruneguard's log", "\n".join(guard.output().splitlines()[-40:])))
    return report


@pytest.fixture(autouse=True)
def _with_request(request):
    """Puts `request` among every test's fixtures, for `pytest_pyfunc_call`."""


@pytest.fixture(scope="session")
def shared_lab():
    with contextlib.closing(SharedLab()) as shared:
        yield shared


@pytest.fixture(scope="module")
def lab(shared_lab):
    shared_lab.renew_if_full()
    return shared_lab.lab


@pytest.fixture(scope="module")
def shared_guard(lab, shared_lab):
    """The default server, which may not be running. Tests ask for `guard`."""
    return shared_lab.guard


@pytest.fixture
def guard(shared_guard):
    """A server with default settings, kept between tests. It acts only where a mode is set."""
    if not shared_guard.running:
        shared_guard.start()
    return shared_guard


@pytest.fixture
def no_guard(shared_guard):
    """No server is running or registered."""
    shared_guard.close()


@pytest.fixture
def start_guard(lab, no_guard):
    """Starts a server with further arguments, in place of the shared one, for this test."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Guard(lab, *args, **options))


@pytest.fixture
def keep():
    """Enters a scenario, such as a release, and cleans it up after the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="module")
def referee(lab):
    with Referee(lab) as referee:
        yield referee


@pytest.fixture
def held(lab, shipped):
    """A Secret whose delete is denied, by the installation in the test module's `shipped` fixture."""
    with held_secret(lab) as held:
        verdicts.wait_for_verdict(lab, held, "deny")
        yield held
