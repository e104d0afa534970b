"""Objects are named as kubectl takes them."""

import pytest

from webhook.cli.exits import BadInput
from webhook.cli.targets import resolve, split_target
from webhook.graph.refs import RELEASE, ApiKind, Ref

KINDS = [
    ApiKind("Namespace", "v1", "namespaces", False, ("ns",)),
    ApiKind("Service", "v1", "services", True, ("svc",)),
    ApiKind("Service.serving.knative.dev", "v1", "services", True, ("ksvc",)),
    ApiKind("Cluster.cluster.x-k8s.io", "v1beta2", "clusters", True, ("cl",)),
    ApiKind("Cluster.postgresql.cnpg.io", "v1", "clusters", True),
    ApiKind("App.application.giantswarm.io", "v1alpha1", "apps", True),
    ApiKind("Application.argoproj.io", "v1alpha1", "applications", True, ("app",)),
    ApiKind("Release.release.giantswarm.io", "v1alpha1", "releases", False),
]


@pytest.mark.parametrize(
    ("word", "kind"),
    [
        pytest.param("cl", "Cluster.cluster.x-k8s.io", id="a short name"),
        pytest.param("Applications", "Application.argoproj.io", id="a plural in any case"),
        pytest.param("cluster.postgresql.cnpg.io", "Cluster.postgresql.cnpg.io", id="a kind and its group"),
        pytest.param("clusters.v1beta2.cluster.x-k8s.io", "Cluster.cluster.x-k8s.io", id="with a version"),
        pytest.param("cluster.postgres", "Cluster.postgresql.cnpg.io", id="the start of a group"),
        pytest.param("service", "Service", id="the core group wins"),
        pytest.param("app", "App.application.giantswarm.io", id="a full name beats a short one"),
        pytest.param("app.argoproj.io", "Application.argoproj.io", id="unless the group says otherwise"),
        pytest.param("release", RELEASE, id="release is Helm's although a CRD has that name"),
    ],
)
def test_kinds(word, kind):
    assert resolve(KINDS, word, "x", "home") == Ref(kind, "home", "x")


def test_a_cluster_scoped_object_has_no_namespace():
    assert resolve(KINDS, "ns", "x", "home") == Ref("Namespace", "", "x")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        pytest.param("cluster", "clusters.cluster.x-k8s.io, clusters.postgresql.cnpg.io", id="ambiguous"),
        pytest.param("namspace", "did you mean 'namespace'", id="a typo"),
        pytest.param("cluster.example.com", "has no kind 'cluster.example.com'$", id="another group"),
    ],
)
def test_a_kind_that_cannot_be_told_is_said(word, message):
    with pytest.raises(BadInput, match=message):
        resolve(KINDS, word, "x", "home")


@pytest.mark.parametrize(
    "words", [["ns"], ["ns/"], ["ns/a/b"], ["ns/a", "ns/b"], ["ns", "a", "b"]], ids=" ".join
)
def test_exactly_one_object_is_named(words):
    with pytest.raises(BadInput, match="KIND/NAME"):
        split_target(words)
