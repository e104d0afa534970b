"""The order of test files. Each of the two workers takes the next file when it is free."""

# Each starts a control plane of its own, so it runs before its worker has started the shared one.
FIRST = ("test_index_crds.py", "test_index_history.py")


def pytest_collection_modifyitems(items):
    # The quick tests come last, where they even out the two workers.
    items.sort(key=lambda item: (item.path.name not in FIRST, item.path.parent.name != "e2e"))
