"""The order of test files. Each of the two workers takes the next file when it is free."""

import gc
from pathlib import Path

E2E = Path(__file__).with_name("e2e")
# Each starts a control plane of its own, so it runs before its worker has started the shared one.
FIRST = [
    E2E / "cache/test_broken_apis.py",
    E2E / "cache/test_crds.py",
    E2E / "cache/test_history.py",
    E2E / "clusterapi/test_versions.py",
    E2E / "flux/test_uninstall.py",
    E2E / "lab/test_demo.py",
]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path not in FIRST)


def pytest_collection_finish():
    # Python's garbage collector would walk every module and every collected test, again and again.
    gc.freeze()
    gc.set_threshold(20_000)
