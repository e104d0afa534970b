"""Runs a file's tests that are marked `overlap` side by side, since each mostly waits for Kubernetes.

The first of them runs them all, and so gets their time and their output. Each still passes or fails under
its own name. Apart from its parameters, such a test may ask only for `lab`, `guard`, `keep` and the fixtures
that its mark names, as in `overlap("tenant")`. They all share these, so none may stop the server or count its
reviews.
"""

import inspect
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

# With more, reviews on two busy cores would run out of time.
AT_ONCE = 4
_RUN = pytest.StashKey[Future]()


def run_with_the_others(test, request):
    """Raises what the test has raised."""
    if _RUN not in test.stash:
        group = [one for one in test.session.items if one.path == test.path and _overlaps(one)]
        arguments = [_arguments(one, request) for one in group]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            for one, given in zip(group, arguments, strict=True):
                one.stash[_RUN] = pool.submit(one.obj, **given)
    test.stash[_RUN].result()


def _overlaps(test):
    is_skipped = test.get_closest_marker("skip") or any(mark.args[0] for mark in test.iter_markers("skipif"))
    return test.get_closest_marker("overlap") and not is_skipped


def _arguments(test, request):
    given = test.callspec.params if hasattr(test, "callspec") else {}
    fixtures = inspect.signature(test.obj).parameters.keys() - given.keys()
    if own := fixtures - {"lab", "guard", "keep", *test.get_closest_marker("overlap").args}:
        raise pytest.UsageError(f"{test.name} overlaps with others, so it cannot have its own {sorted(own)}")
    return given | {name: request.getfixturevalue(name) for name in fixtures}
