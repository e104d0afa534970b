"""Which of the objects that a release's Pods have created count as its leftovers."""

import pytest

from tests.support.worlds.world import DEPLOYMENT, World
from webhook.diagnosis.leftovers.created import left_by_gone_releases
from webhook.graph import refs
from webhook.graph.records import Creations
from webhook.graph.refs import ApiKind, Ref

RELEASE = Ref(refs.RELEASE, "shop", "web")


@pytest.fixture
def world():
    world = World()
    world.graph.kinds |= {kind: ApiKind(kind, "v1", "workloads", True) for kind in refs.WORKLOADS}
    world.secret = world.add(refs.SECRET, "shop/web")
    world.service = world.add(refs.SERVICE, "shop/metrics", spec={"selector": {"app": "metrics"}})
    made = {world.metadata(ref)["uid"]: ref for ref in (world.secret, world.service)}
    world.graph.records.put(Creations(RELEASE, made))
    return world


def left(world):
    return {node.ref for node, _ in left_by_gone_releases(world.graph)}


def test_they_are_left_only_while_the_release_is_gone(world):
    assert left(world) == {world.secret, world.service}
    world.release("shop/web")
    assert left(world) == set()


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda w: w.add(refs.SECRET, "shop/web"), id="it is created anew"),
        pytest.param(
            lambda w: w.mark(w.secret, "annotations", {"helm.sh/resource-policy": "keep"}), id="keep"
        ),
        pytest.param(lambda w: w.kustomization("shop/all", w.secret), id="Flux has adopted it"),
        pytest.param(lambda w: w.release("shop/other", w.secret), id="another release has"),
        pytest.param(
            lambda w: w.add(
                DEPLOYMENT,
                "shop/db",
                spec={"template": {"spec": {"volumes": [{"secret": {"secretName": "web"}}]}}},
            ),
            id="a workload mounts it",
        ),
    ],
)
def test_a_secret_is_no_leftover_if(world, change):
    change(world)
    assert left(world) == {world.service}


def test_a_service_that_selects_a_workload_is_no_leftover(world):
    world.operator("shop/metrics")
    assert left(world) == {world.secret}


def test_a_secret_that_is_itself_a_hook_needs_no_record(world):
    marks = {"helm.sh/hook": "pre-install", "pruneguard.io/release": "shop/old"}
    assert world.add(refs.SECRET, "shop/seed", annotations=marks) in left(world)


def test_no_release_counts_as_gone_for_a_user_who_may_not_list_secrets(world):
    world.graph.unread[refs.SECRET] = "forbidden"
    assert left(world) == set()
