"""What a confirmation from `pruneguard confirm` covers, and which confirmations are listed as standing."""

import pytest

from tests.support.worlds.scanning import scanned, whole_cluster
from tests.support.worlds.storage import claim, confirm, protect
from tests.support.worlds.world import NOW
from webhook.cli.status import confirmations
from webhook.graph import refs
from webhook.graph.confirmation_scope import CONFIRMED_SECONDS
from webhook.graph.names import CONFIRMED_FOR
from webhook.graph.refs import Ref, namespace_ref
from webhook.messages.verdicts import explain
from webhook.planning.standing_confirmations import standing_confirmations
from webhook.policy.confirmations import annotations_confirming

HOME, DATA = namespace_ref("acme"), Ref(refs.CLAIM, "acme", "data")


@pytest.fixture
def world():
    world = whole_cluster()
    protect(world, world.namespace("acme"))
    claim(world, DATA.path)
    return world


def by_command(world, *shown, at=NOW, reason="it has moved"):
    return world.mark(shown[0], "annotations", annotations_confirming(reason, world.graph.find(shown), at))


def lost(world, ref):
    return [loss.node.ref for loss in world.judge(ref).losses]


def standing(world):
    return [(one.override.on, one.expires_at) for one in standing_confirmations(world.view())]


@pytest.mark.parametrize(("age", "losses"), [(CONFIRMED_SECONDS - 1, []), (CONFIRMED_SECONDS, [DATA])])
def test_it_lasts_a_day(world, age, losses):
    assert lost(world, by_command(world, DATA, at=NOW - age)) == losses
    assert standing(world) == ([] if losses else [(DATA, NOW + 1)])


@pytest.mark.parametrize("reason", ["it has moved", " two\nlines reason=x uids=y ", "é" * 400])
def test_it_does_not_cover_what_came_later(world, reason):
    by_command(world, HOME, DATA, reason=reason)
    later = claim(world, "acme/later")
    assert lost(world, HOME) == [later]

    world.start_deleting(HOME)
    assert (lost(world, DATA), lost(world, later)) == ([], [later])


def test_it_does_not_cover_a_restored_copy(world):
    annotations = world.metadata(by_command(world, DATA))["annotations"]

    claim(world, DATA.path, annotations=annotations)

    assert (lost(world, DATA), standing(world)) == ([DATA], [])
    assert "was for other objects" in explain(world.judge(DATA))[-1]


def test_a_damaged_limit_covers_nothing(world):
    by_command(world, DATA)

    assert lost(world, world.mark(DATA, "annotations", {CONFIRMED_FOR: "until=x reason=it has moved"})) == [
        DATA
    ]


def test_one_that_is_written_by_hand_afterwards_stands(world):
    by_command(world, HOME, at=NOW - CONFIRMED_SECONDS)

    confirm(world, HOME, "for\ngood")

    assert (lost(world, HOME), standing(world)) == ([], [(HOME, None)])
    assert next(confirmations.standing(world.view(), None)).head == (
        "pruneguard.io/confirm-delete on Namespace acme stands until it is removed, "
        "and covers PersistentVolumeClaim acme/data (10Gi): for\\ngood"
    )


def test_allow_delete_is_listed_only_where_it_accepts_a_protected_loss(world):
    world.override(world.add(refs.SECRET, "acme/leaked"))
    world.override(DATA)

    assert standing(world) == [(DATA, None)]


def test_a_scan_does_not_call_a_confirmed_loss_guarded(world):
    def exposed():
        found = scanned(world, registered=True)
        return [found.exposure.is_exposed(risk, one) for risk in found.risks for one in risk.destroys]

    assert exposed() == [False]
    confirm(world, HOME)
    assert exposed() == [True]
