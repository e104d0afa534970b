"""The indexes follow the nodes."""

import pytest

from tests.support.worlds.world import FINALIZER, WIDGET, World
from webhook.graph.rbac import Rule, covers
from webhook.graph.refs import SECRET, Ref
from webhook.graph.releases import status_of


def test_nothing_stays_indexed_once_every_object_has_gone():
    world = World()
    cluster = world.cluster("a/prod", machines=3)
    world.release("a/op", *world.operator("a/op"))
    world.kustomization("a/all", cluster, world.add(WIDGET, "a/w", finalizers=[FINALIZER]))
    graph = world.graph
    indexes = [graph.referrers, graph.children, graph.by_release, graph.listed_by, graph.finalized]
    assert all(index.entries for index in indexes)

    world.remove(*list(world.bodies))

    assert len(graph) == 0
    assert not any(index.entries for index in indexes)


def test_a_changed_reference_lets_go_of_the_old_target():
    world = World()
    old, new = (world.add("ClusterClass.cluster.x-k8s.io", f"a/{name}") for name in ("old", "new"))
    cluster = world.cluster("a/prod", topology={"class": "old"})
    world.bodies[cluster]["spec"]["topology"]["class"] = "new"
    world.sync(cluster)
    assert (world.graph.referrers.get(old), world.graph.referrers.get(new)) == ((), (cluster,))


def test_a_release_is_its_newest_record_and_ends_when_that_says_uninstalled():
    world = World()
    release = world.release("a/web", revision=10, status="failed")
    world.release("a/web", revision=9, status="deployed")
    assert status_of(world.graph.get(release)) == "failed"
    world.remove(Ref(SECRET, "a", "sh.helm.release.v1.web.v10"))
    assert status_of(world.graph.get(release)) == "deployed"
    world.release("a/web", revision=9, status="uninstalled")
    assert world.graph.get(release) is None


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        pytest.param([Rule(("*",), ("*",), ("*",))], True, id="a wildcard covers it"),
        pytest.param(
            [Rule(("",), ("pods",), (verb,)) for verb in ("get", "list")], True, id="two rules add up"
        ),
        pytest.param([Rule(("",), ("pods",), ("get",))], False, id="a verb is missing"),
        pytest.param([Rule(("",), ("pods",), ("*",), ("one",))], False, id="one name is not all"),
    ],
)
def test_whether_rules_cover_reading_pods(held, expected):
    assert covers(held, [Rule(("",), ("pods",), ("get", "list"))]) is expected


def test_status_updates_and_pods_leave_the_shape_as_it_is():
    world = World()
    cluster = world.cluster("a/prod")
    shape = world.graph.structure_version
    world.bodies[cluster]["status"] = {"phase": "Provisioned"}
    world.sync(cluster)
    world.remove(world.add("Pod", "a/web"))
    assert world.graph.structure_version == shape
    world.start_deleting(cluster)
    assert world.graph.structure_version > shape
