"""A removal renders the Kustomizations that bear on it, and no others."""

from tests.support.repositories import claim, flux, named, obj, programs, taking
from webhook.diff.predict.manifests import render_around
from webhook.profiles.catalog import Catalog


def test_only_kustomizations_that_may_name_the_removed_object_are_rendered(repo, monkeypatch):
    for name, value in programs().items():
        monkeypatch.setenv(name, value)
    others = {
        "unrelated": ({}, claim("shop-database", "shop")),
        "written": ({}, claim("shop-data", "shop")),
        "variable": ({"postBuild": taking(APP="shop")}, claim("${APP}-data", "shop")),
        "default": ({"postBuild": taking(OTHER="x")}, claim("${APP:=shop}-data", "shop")),
        "prefix": ({"namePrefix": "shop-"}, claim("data", "shop")),
        "storage": ({}, obj("StorageClass", "fast", None, "storage.k8s.io/v1")),
    }
    files = {f"{name}/all.yaml": content for name, (_, content) in others.items()}
    files["cluster/all.yaml"] = [flux("app"), *(flux(name, **spec) for name, (spec, _) in others.items())]
    repo.commit(files | {"app/all.yaml": claim("shop-data", "shop")})
    repo.write({"app/all.yaml": ""})
    change = repo.change()

    near = render_around(change, [each.object.ref for each in change.render_changed().removed], Catalog())

    assert [ref.name for ref, each in near.head.roots.items() if each.objects is None] == ["unrelated"]


def test_a_secret_that_is_needed_under_a_derived_name_is_found(repo):
    cluster = obj("Cluster", "prod", "fleet", "cluster.x-k8s.io/v1beta2", spec={})
    files = {"cluster/all.yaml": [flux("fleet"), flux("keys")], "fleet/all.yaml": cluster}

    found = repo.diff(files | {"keys/all.yaml": obj("Secret", "prod-ca", "fleet")}, {"keys/all.yaml": ""})

    assert named(found["breaks"], "dependent") == ["Cluster/prod"]
