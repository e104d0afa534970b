"""What is lost for good, what a move risks, and whether the advice works."""

import re

import pytest

from tests.support.repositories import claim, component, flux, named, obj, taking

ENFORCED = {"labels": {"pruneguard.io/mode": "enforce"}}


def follow(advice, objects):
    """Annotate the objects that a sentence of advice names."""
    who, key, value = re.search(r'annotate (.+) with (\S+): "?([\w<>]+)', advice).groups()
    for each in objects:
        path = "/".join(filter(None, map(each["metadata"].get, ("namespace", "name"))))
        if f"{each['kind']} {path}" in re.split(", | and ", who):
            each["metadata"]["annotations"] = {key: value.replace("<reason>", "retired")}


def test_a_claim_is_lost_unless_the_repository_shows_that_its_volume_is_retained(repo):
    storage = [
        obj("StorageClass", "kept", None, "storage.k8s.io/v1", reclaimPolicy="Retain"),
        obj("PersistentVolume", "nfs", spec={"persistentVolumeReclaimPolicy": "Retain"}),
    ]
    claims = [
        claim("by-class", "shop", spec={"storageClassName": "kept"}),
        claim("by-volume", "shop", spec={"volumeName": "nfs"}),
        claim("plain", "shop", spec={"resources": {"requests": {"storage": "5Gi"}}}),
        claim("exported", "shop", spec={"storageClassName": "unseen"}, status={"phase": "Pending"}),
    ]
    files = {
        "cluster/all.yaml": [flux("storage"), flux("app")],
        "storage/a.yaml": storage,
        "app/a.yaml": claims,
    }

    found = repo.diff(files, {"app/a.yaml": ""})

    assert len(found["deletes"]) == 4
    assert {one["object"]["name"]: one["bytes"] for one in found["loses"]} == {
        "exported": None,
        "plain": 5 << 30,
    }


@pytest.mark.parametrize(("way", "lost"), [(0, 0), (1, 1)], ids=["keep it", "confirm the loss"])
def test_the_advice_on_a_loss_makes_the_same_change_pass(repo, way, lost):
    top, inner = [obj("Namespace", "shop"), flux("app")], [claim("data", "shop")]
    files, removal = {"cluster/all.yaml": top, "app/all.yaml": inner}, {"cluster/all.yaml": ""}
    first = repo.diff(files, removal)

    follow(first["findings"][0]["advice"][way], [*top, *inner])
    second = repo.diff(files, removal)

    assert (first["exit"], second["exit"], len(second["loses"])) == (1, 0, lost)


def test_a_rename_moves_the_contents_and_its_advice_makes_that_safe(repo):
    contents = [claim("data", "shop"), obj("ConfigMap", "settings", "shop")]
    files = {"cluster/app.yaml": flux("old", "./app"), "app/all.yaml": contents}
    rename = {"cluster/app.yaml": flux("new", "./app")}

    found = repo.diff(files, rename)

    assert named(found["deletes"]) == ["Kustomization/old"]
    assert {one["object"]["name"]: len(one["risks"]) for one in found["moves"]} == {"data": 1, "settings": 0}
    assert {(one["from"]["name"], one["to"]["name"], one["file"]) for one in found["moves"]} == {
        ("old", "new", "cluster/app.yaml")
    }
    assert (found["loses"], found["exit"]) == ([], 1)
    follow(found["findings"][0]["advice"][0], contents)
    assert repo.diff(files, rename)["exit"] == 0


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        pytest.param(ENFORCED, ENFORCED, 0, id="enforced"),
        pytest.param({}, ENFORCED, 1, id="enforced only by the same commit"),
        pytest.param(ENFORCED, {"labels": {"pruneguard.io/mode": "audit"}}, 1, id="no longer enforced"),
    ],
)
def test_a_moved_kustomization_risks_its_claim_unless_the_namespace_is_enforced(repo, before, after, status):
    found = repo.diff(
        {
            "cluster/all.yaml": [flux("left"), flux("right"), flux("spaces")],
            "spaces/all.yaml": obj("Namespace", "shop", metadata=before),
            "left/all.yaml": flux("app"),
            "right/all.yaml": "",
            "app/all.yaml": claim("data", "shop"),
        },
        {
            "spaces/all.yaml": obj("Namespace", "shop", metadata=after),
            "left/all.yaml": "",
            "right/all.yaml": flux("app"),
        },
    )

    [move] = found["moves"]
    assert (named(move["risks"]), found["deletes"]) == (["PersistentVolumeClaim/data"], [])
    assert found["exit"] == status


def test_an_object_that_two_kustomizations_apply_is_at_risk_when_one_drops_it(repo):
    data = claim("data", "shop")
    files = {"cluster/all.yaml": [flux("a"), flux("b")], "a/all.yaml": data, "b/all.yaml": data}

    found = repo.diff(files, {"a/all.yaml": ""})

    assert (named(found["moves"]), found["deletes"], found["exit"]) == (["PersistentVolumeClaim/data"], [], 1)


@pytest.mark.parametrize(
    ("awaited", "status"), [("other", 1), ("flux-system", 0)], ids=["a race", "in order"]
)
def test_a_claim_that_moves_into_a_new_component_may_be_pruned_under_the_old_spec(repo, awaited, status):
    data, spec = claim("data", "shop"), {"dependsOn": [{"name": awaited}]}

    found = repo.diff(
        {"cluster/app.yaml": flux("app", **spec), "app/all.yaml": data},
        {
            "cluster/app.yaml": flux("app", components=["../volume"], **spec),
            "app/all.yaml": obj("ConfigMap", "settings", "shop"),
            "volume/kustomization.yaml": component(resources=["claim.yaml"]),
            "volume/claim.yaml": data,
        },
    )

    assert (found["deletes"], len(found["moves"]), found["exit"]) == ([], status, status)


@pytest.mark.parametrize(
    ("written", "spec", "moves"),
    [
        pytest.param(claim("data"), {"targetNamespace": "shop"}, [], id="a claim has no namespace"),
        pytest.param(
            obj("HelmRelease", "web", None, "helm.toolkit.fluxcd.io/v2"),
            {"targetNamespace": "shop"},
            [],
            id="nor has one of Flux's objects",
        ),
        pytest.param(claim("${APP}", "shop"), {"postBuild": taking(APP="web")}, [], id="a name is invalid"),
        pytest.param(
            obj("Role", "${APP}", "shop", "rbac.authorization.k8s.io/v1"),
            {"postBuild": taking(APP="web")},
            ["PersistentVolumeClaim/files"],
            id="but a Role may have such a name",
        ),
        pytest.param(
            obj("Widget", "web", None, "example.com/v1"),
            {"targetNamespace": "shop"},
            ["PersistentVolumeClaim/files"],
            id="and a custom kind may need no namespace",
        ),
    ],
)
def test_an_old_spec_that_cannot_apply_the_new_files_prunes_nothing(repo, written, spec, moves):
    files = claim("files", "shop")

    found = repo.diff(
        {"cluster/app.yaml": flux("app"), "app/all.yaml": files},
        {
            "cluster/app.yaml": flux("app", components=["../volume"], **spec),
            "app/all.yaml": written,
            "volume/kustomization.yaml": component(resources=["claim.yaml"]),
            "volume/claim.yaml": files,
        },
    )

    assert (found["deletes"], named(found["moves"]), found["exit"]) == ([], moves, len(moves))


def test_two_claims_with_unknown_names_are_not_taken_for_one(repo):
    def app(name):
        return flux(name, "./app", postBuild=taking(f"Secret/{name}"))

    files = {"cluster/all.yaml": [app("a"), app("b")], "app/all.yaml": claim("${APP}", "shop")}

    found = repo.diff(files, {"cluster/all.yaml": app("b")})

    assert (named(found["loses"]), found["moves"]) == (["PersistentVolumeClaim/${APP}"], [])
