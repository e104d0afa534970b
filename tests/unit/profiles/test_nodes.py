"""How an object becomes a node."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.worlds.world import CLUSTER, KUSTOMIZATION, World
from webhook.graph import refs
from webhook.graph.node import LinkType
from webhook.graph.refs import Ref
from webhook.profiles.catalog import Catalog
from webhook.profiles.core import READERS
from webhook.profiles.podspec import mounts_of, program_of

CATALOG = Catalog()


@pytest.mark.parametrize(
    ("identifier", "expected"),
    [
        ("_org-a__Namespace", Ref(refs.NAMESPACE, "", "org-a")),
        ("ns_web_apps_Deployment", Ref("Deployment.apps", "ns", "web")),
        ("_system__a_b_rbac.authorization.k8s.io_ClusterRole", Ref(refs.CLUSTER_ROLE, "", "system:a_b")),
    ],
)
def test_flux_inventory_ids(identifier, expected):
    body = {
        "metadata": {"name": "a"},
        "status": {"inventory": {"entries": [{"id": identifier}, {"id": "x"}]}},
    }
    assert CATALOG.node(KUSTOMIZATION, body, {}).inventories[0].refs == (expected,)


@pytest.mark.parametrize(
    "topology",
    [{"class": "gold", "classNamespace": "b"}, {"classRef": {"name": "gold", "namespace": "b"}}],
    ids=["v1beta1", "v1beta2"],
)
def test_the_cluster_class_is_found_in_both_versions(topology):
    world = World()
    node = world.graph.get(world.add(CLUSTER, "a/prod", spec={"topology": topology}))
    assert Ref("ClusterClass.cluster.x-k8s.io", "b", "gold") in node.targets(LinkType.NEEDS)


def test_optional_and_regenerated_configuration_is_not_a_mount():
    spec = {
        "volumes": [
            {"secret": {"secretName": "a"}},
            {"secret": {"secretName": "spare", "optional": True}},
            {
                "projected": {
                    "sources": [{"configMap": {"name": "kube-root-ca.crt"}}, {"secret": {"name": "b"}}]
                }
            },
        ],
        "initContainers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "c"}}}]}],
    }
    assert [str(ref) for ref in mounts_of(spec, "n")] == ["Secret n/a", "Secret n/b", "ConfigMap n/c"]


@pytest.mark.parametrize(
    "image", ["host:5000/team/op", "host:5000/team/op:v2", "host:5000/team/op@sha256:ab"]
)
def test_a_program_is_the_same_in_every_version(image):
    assert program_of({"containers": [{"image": image, "command": ["/op", "-v"]}]}) == "host:5000/team/op /op"


def test_a_node_keeps_nothing_of_a_secrets_data():
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    node = CATALOG.node(
        refs.SECRET, {"metadata": {"name": "a", "annotations": applied}, "data": {"k": "hunter2"}}, {}
    )
    assert "hunter2" not in repr([getattr(node, field) for field in node.__struct_fields__])


NAMES = """
    metadata spec status name namespace labels annotations finalizers ownerReferences template rules subjects
    webhooks versions inventory entries id resources selector containers volumes kind deletionTimestamp
"""
FIELDS = st.sampled_from(NAMES.split())
SHAPES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=4),
)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.fixed_dictionaries(dict.fromkeys(("metadata", "spec", "status", "rules", "subjects"), SHAPES)))
def test_an_object_of_any_shape_becomes_a_node(body):
    for kind in {*READERS, *CATALOG.dependent_kinds, *CATALOG.root_kinds}:
        assert CATALOG.node(kind, body, {}).ref.kind == kind
