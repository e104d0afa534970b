"""One lab for the whole run, and the pruneguard servers that tests put in front of it."""

import contextlib

import pytest

from lab import verdicts
from lab.guard import Guard
from lab.lab import Lab
from lab.standins import everything
from lab.standins.kubelet.node import Kubelet
from lab.traffic import held_secret
from tests.support.crds import initial_crds


@pytest.fixture(scope="session")
def lab():
    with Lab(crds=initial_crds()) as lab:
        everything.start(lab)
        Kubelet.of(lab)
        yield lab


@pytest.fixture(scope="session")
def shared_guard(lab):
    """The default server, which may not be running. Tests ask for `guard`."""
    with contextlib.closing(Guard(lab)) as guard:
        yield guard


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
def held(lab, shipped):
    """A Secret whose delete is denied, by the installation in the test module's `shipped` fixture."""
    with held_secret(lab) as held:
        verdicts.wait_for_verdict(lab, held, "deny")
        yield held
