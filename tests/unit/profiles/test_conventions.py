"""Which fields of a spec count as references, for a kind that no profile describes."""

import pytest

from tests.support.worlds.storage import serve
from tests.support.worlds.world import CLUSTER, FINALIZER, WIDGET, World
from webhook.graph import refs
from webhook.profiles.conventions import MAX_LINKS

LOGIN = {"secretRef": {"name": "x"}}


def guessed(spec, kind=WIDGET, path="home/one", finalizers=(FINALIZER,)):
    world = World()
    serve(world, "BackendConfig.example.com")
    serve(world, "TierClass.other.io", namespaced=False)
    serve(world, refs.STORAGE_CLASS, namespaced=False)
    node = world.graph.get(world.add(kind, path, finalizers=finalizers, spec=spec))
    return [str(link.target) for link in node.links if link.relation.conventional]


@pytest.mark.parametrize(
    ("spec", "targets"),
    [
        (LOGIN, ["Secret home/x"]),
        ({"secretRef": "x"}, ["Secret home/x"]),
        ({"auth": [{"tokenSecretRef": {"name": "x", "namespace": "far"}}]}, ["Secret far/x"]),
        ({"password": {"secretKeyRef": {"name": "x", "key": "a"}}, "tlsSecretName": "x"}, ["Secret home/x"]),
        ({"details": [{"apiVersion": "v1", "kind": "Secret", "name": "x"}]}, ["Secret home/x"]),
        ({"source": {"apiVersion": "vault.io/v1", "kind": "Secret", "name": "x"}}, []),
        ({"manifest": {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "x"}}}, []),
        ({"serviceAccountName": "x"}, ["ServiceAccount home/x"]),
        ({"backendConfigRef": {"name": "x"}}, ["BackendConfig home/x"]),
        ({"tierConfigRef": {"name": "x", "kind": "TierClass", "apiVersion": "other.io/v1"}}, ["TierClass x"]),
        ({"storageClassName": "x"}, ["StorageClass x"]),
        ({"priorityClassName": "x", "unservedConfigRef": {"name": "x"}, "clusterName": "x"}, []),
        ({"template": {"spec": {"containers": [], "serviceAccountName": "x"}}}, []),
    ],
)
def test_a_field_is_a_reference_by_its_name(spec, targets):
    assert guessed(spec) == targets


@pytest.mark.parametrize(
    "spec",
    [
        None,
        "text",
        [1, None],
        {"": 1, "secretRef": None, "aSecretRef": [], "secretName": 7},
        {"secretName": "x" * 254},
    ],
    ids=["null", "text", "a list", "other types", "too long for a name"],
)
def test_an_odd_spec_gives_no_reference(spec):
    assert guessed(spec) == []


def test_a_huge_spec_gives_only_its_least_nested_references():
    users = [{"secretName": f"user-{number}"} for number in range(50_000)]

    targets = guessed({"users": users, **LOGIN})

    assert (len(targets), targets[0]) == (MAX_LINKS, "Secret home/x")


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"finalizers": ()}, id="it has no finalizer"),
        pytest.param({"finalizers": ["foregroundDeletion"]}, id="its finalizer is Kubernetes' own"),
        pytest.param({"kind": refs.SERVICE}, id="its kind is Kubernetes' own"),
        pytest.param({"kind": CLUSTER}, id="a profile lists its needs"),
        pytest.param({"path": "one"}, id="neither it nor the reference has a namespace"),
    ],
)
def test_nothing_is_guessed_if(options):
    assert guessed(LOGIN, **options) == []
