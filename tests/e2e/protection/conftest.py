"""Namespaces for the tests of protection."""

import pytest

from lab.scenarios.protection import tenant_namespace


@pytest.fixture
def home(lab):
    """A Namespace that is enforced and protected."""
    with tenant_namespace(lab) as namespace:
        yield namespace


@pytest.fixture
def tenant(home):
    return home["metadata"]["name"]
