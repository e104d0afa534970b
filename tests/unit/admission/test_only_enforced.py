"""With `--defer-only-enforced`, no delete is deferred that the API server would not let pruneguard send."""

import pytest

from tests.support.worlds.rig import OPERATOR, OPS, Rig, in_loop


@pytest.mark.parametrize(
    ("mode", "code"),
    [
        pytest.param(None, 403, id="refused in a namespace with no mode"),
        pytest.param("enforce", 404, id="deferred in an enforced one"),
    ],
)
@in_loop
async def test_the_uninstall_of_a_needed_operator_is(mode, code):
    rig = Rig()
    rig.set_mode(OPS, mode)
    await rig.restart(defer_only_enforced=True)
    codes = await rig.uninstall()
    assert (codes[OPERATOR], codes[OPS]) == (code, code)
