"""What is deleted, and what is orphaned. tests/e2e/flux/test_predictions.py checks the same against Flux."""

import pytest

from tests.support.repositories import claim, errors, flux, named, obj

KEPT = {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}


def config(name, namespace="shop", **rest):
    return obj("ConfigMap", name, namespace, **rest)


def by_name(entries, key):
    return {entry["object"]["name"]: entry[key] for entry in entries}


def test_one_line_takes_a_namespace_and_what_other_kustomizations_have_in_it(repo):
    listed = "resources:\n- apps.yaml\n"
    database = {"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    found = repo.diff(
        {
            "cluster/kustomization.yaml": f"{listed}- shop.yaml\n",
            "cluster/shop.yaml": obj("Namespace", "shop"),
            "cluster/apps.yaml": flux("apps"),
            "apps/all.yaml": [
                obj("StatefulSet", "db", "shop", "apps/v1", spec=database),
                config("marked", metadata=KEPT),
                config("elsewhere", "other"),
            ],
        },
        {"cluster/kustomization.yaml": listed},
    )

    claims = ["PersistentVolumeClaim/data-db-0", "PersistentVolumeClaim/data-db-1"]
    assert named(found["deletes"]) == ["ConfigMap/marked", "Namespace/shop", *claims, "StatefulSet/db"]
    assert named(found["loses"]) == claims
    assert {(one["file"], one["line"]) for one in found["deletes"]} == {("cluster/kustomization.yaml", 3)}
    assert by_name(found["deletes"], "with")["db"]["name"] == "shop"
    assert named(found["unknown"]) == ["Namespace/shop"]
    assert found["exit"] == 1


def test_a_removed_kustomization_prunes_to_any_depth_unless_it_is_told_not_to(repo):
    specs = {
        "deep": {},
        "lax": {"prune": False},
        "forced": {"prune": False, "deletionPolicy": "Delete"},
        "policy": {"deletionPolicy": "Orphan"},
        "paused": {"suspend": True},
    }
    files = {f"{name}/all.yaml": config(f"of-{name}") for name in specs}
    files["deep/more.yaml"] = config("marked", metadata=KEPT)
    files["top/all.yaml"] = [flux(name, **spec) for name, spec in specs.items()]

    found = repo.diff(files | {"cluster/top.yaml": flux("top")}, {"cluster/top.yaml": ""})

    assert set(by_name(found["deletes"], "with")) == {"top", *specs, "of-deep", "of-forced"}
    assert by_name(found["orphans"], "because") == {
        "marked": "marked",
        "of-lax": "prune-false",
        "of-policy": "deletion-policy",
        "of-paused": "suspended",
    }
    assert found["exit"] == 0


def test_a_prune_that_may_or_will_later_happen_is_not_taken_for_safe(repo):
    before = {"lax": {"prune": False}, "switched": {}, "paused": {"suspend": True}}
    after = before | {"switched": {"prune": False}}

    found = repo.diff(
        {"cluster/all.yaml": [flux(name, **spec) for name, spec in before.items()]}
        | {f"{name}/all.yaml": claim(name, "shop") for name in before},
        {"cluster/all.yaml": [flux(name, **spec) for name, spec in after.items()]}
        | {f"{name}/all.yaml": "" for name in before},
    )

    assert by_name(found["deletes"], "trigger") == {"switched": "race", "paused": "on-resume"}
    assert by_name(found["orphans"], "because") == {"lax": "prune-false"}


def test_an_orphaned_kustomization_goes_on_pruning_while_its_folder_is_there(repo):
    found = repo.diff(
        {
            "cluster/top.yaml": flux("top", prune=False),
            "top/all.yaml": [flux("emptied"), flux("vanished")],
            "emptied/all.yaml": [claim("pruned", "shop"), config("still-applied")],
            "vanished/all.yaml": claim("left", "shop"),
        },
        {"top/all.yaml": "", "emptied/all.yaml": config("still-applied"), "vanished/all.yaml": None},
    )

    assert by_name(found["loses"], "file") == {"pruned": "emptied/all.yaml"}
    assert set(by_name(found["orphans"], "because")) == {"emptied", "vanished", "still-applied", "left"}


def test_what_cannot_be_rendered_is_neither_removed_nor_safe(repo):
    files = {
        "cluster/all.yaml": [flux("app"), flux("foreign", source="other")],
        "app/a.yaml": claim("a", "x"),
    }

    found = repo.diff(files, {"cluster/all.yaml": flux("app", source="other")})

    assert named(found["deletes"]) == ["Kustomization/foreign"]
    assert named(found["unknown"]) == [
        "Kustomization/app",
        "Kustomization/foreign",
        "PersistentVolumeClaim/a",
    ]
    assert errors(found) == ["unchecked Kustomization/foreign", "unchecked PersistentVolumeClaim/a"]
    assert "flux-system/app" not in repo.run("--source", "flux-system/other").stdout


def test_a_remote_kustomization_deletes_in_its_own_cluster(repo):
    remote = {"kubeConfig": {"secretRef": {"name": "edge"}}}
    found = repo.diff(
        {
            "cluster/all.yaml": [flux("local"), flux("edge", **remote)],
            "local/all.yaml": [claim("data", "shop"), claim("local-only", "shop")],
            "edge/all.yaml": [obj("Namespace", "shop"), claim("data", "shop")],
        },
        {"cluster/all.yaml": flux("local")},
    )

    assert [(one["object"]["name"], one["cluster"]) for one in found["deletes"]] == [
        ("edge", None),
        ("shop", "flux-system/edge"),
        ("data", "flux-system/edge"),
    ]
    assert (len(found["loses"]), found["moves"]) == (1, [])


def test_an_edit_deletes_a_forced_claim_and_a_retargeted_release(repo):
    def files(storage_class, size, release):
        spec = {"storageClassName": storage_class}
        return {
            "forced/all.yaml": [
                claim("recreated", "shop", spec=spec),
                claim("grown", "shop", spec={"resources": {"requests": {"storage": size}}}),
            ],
            "plain/all.yaml": [
                claim("refused", "shop", spec=spec),
                obj("HelmRelease", "db", "shop", "helm.toolkit.fluxcd.io/v2", spec=release),
                obj("HelmRelease", "web", "shop", "helm.toolkit.fluxcd.io/v2", spec={"values": release}),
            ],
        }

    found = repo.diff(
        files("slow", "1Gi", {}) | {"cluster/all.yaml": [flux("forced", force=True), flux("plain")]},
        files("fast", "2Gi", {"targetNamespace": "data"}),
    )

    assert by_name(found["deletes"], "trigger") == {"recreated": "forced", "db": "reinstalled"}
    assert named(found["loses"]) == ["PersistentVolumeClaim/recreated"]
    assert "HelmRelease shop/db is installed anew" in found["unknown"][0]["detail"]


@pytest.mark.parametrize(
    ("spec", "deleted"),
    [
        pytest.param({"deletionPolicy": "Orphan"}, {}, id="it may still prune the object"),
        pytest.param({"deletionPolicy": "Delete", "prune": False}, {"a": "pruned"}, id="it may forget it"),
    ],
)
def test_a_kustomization_may_reconcile_once_more_before_it_is_deleted(repo, spec, deleted):
    files = {"cluster/app.yaml": flux("app", **spec), "app/a.yaml": [config("a"), config("b")]}

    found = repo.diff(files, {"cluster/app.yaml": "", "app/a.yaml": config("a")})

    assert by_name(found["deletes"], "trigger") == {"app": "pruned", "b": "race"} | deleted


def test_what_an_operator_deletes_with_its_resource_is_not_taken_for_safe(repo):
    resources = [
        obj("Database", "orders", "shop", "example.com/v1", spec={"storage": {"size": "1Gi"}}),
        obj("ReplicationSource", "copy", "shop", "volsync.backube/v1alpha1", spec={"storageClassName": "a"}),
        obj("Dashboard", "sales", "shop", "example.com/v1", spec={"title": "storage"}),
    ]

    found = repo.diff({"cluster/all.yaml": resources}, {"cluster/all.yaml": ""})

    assert errors(found) == ["unchecked Database/orders"]
