"""What is lost for good, what a move risks, and whether the advice works."""

import re

import pytest

from tests.support.repositories import claim, component, errors, flux, git_source, named, obj, release, taking

ENFORCED = {"labels": {"pruneguard.io/mode": "enforce"}}


def follow(advice, objects):
    """Annotate the objects that a sentence of advice names."""
    who, key, value = re.search(r"annotate (.+) with (\S+): (\w+)", advice).groups()
    for each in objects:
        path = "/".join(filter(None, map(each["metadata"].get, ("namespace", "name"))))
        if f"{each['kind']} {path}" in re.split(", | and ", who):
            each["metadata"]["annotations"] = {key: value}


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


def test_the_advice_on_keeping_a_claim_makes_the_same_change_pass(repo):
    top, inner = [obj("Namespace", "shop"), flux("app")], [claim("data", "shop")]
    files, removal = {"cluster/all.yaml": top, "app/all.yaml": inner}, {"cluster/all.yaml": ""}
    first = repo.diff(files, removal)

    follow(first["findings"][0]["advice"][0], [*top, *inner])
    second = repo.diff(files, removal)

    assert (first["exit"], second["exit"], second["loses"]) == (1, 0, [])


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


REMOTE = {"kubeConfig": {"secretRef": {"name": "edge"}}}
HEIRS = {
    "an ordinary one": ({}, flux("new"), []),
    "a suspended one": ({}, flux("new", suspend=True), ["move"]),
    "one that a suspended one applies": ({}, flux("parent", suspend=True), ["move"]),
    "one with another source of the same URL": ({}, flux("new", source="alias"), ["move"]),
    "one for another cluster": ({}, flux("new", **REMOTE), ["loss"]),
    "both are for another cluster": (REMOTE, flux("new", **REMOTE), ["move"]),
}


@pytest.mark.parametrize(("old", "heir", "rules"), HEIRS.values(), ids=HEIRS)
def test_a_hand_over_is_promised_only_where_the_webhook_waits(repo, old, heir, rules):
    data = claim("data", "shop")
    staying = [flux("old", **old), flux("spaces", **old), git_source("flux-system"), git_source("alias")]

    found = repo.diff(
        {
            "cluster/all.yaml": staying,
            "spaces/all.yaml": obj("Namespace", "shop", metadata=ENFORCED),
            "old/all.yaml": data,
        },
        {"cluster/heir.yaml": heir, "parent/all.yaml": flux("new"), "old/all.yaml": "", "new/all.yaml": data},
    )

    assert errors(found) == [f"{rule} PersistentVolumeClaim/data" for rule in rules]
    assert ("hand-over" in found["findings"][0]["message"]) == (not rules)


def volume(policy):
    reserved = {"namespace": "shop", "name": "data"}
    return obj(
        "PersistentVolume", "disk", spec={"persistentVolumeReclaimPolicy": policy, "claimRef": reserved}
    )


@pytest.mark.parametrize(
    ("before", "after", "status"), [("Retain", "Retain", 0), ("Retain", "Delete", 1), ("Delete", "Retain", 1)]
)
def test_a_volume_must_be_retained_before_and_after_its_claim_is_removed(repo, before, after, status):
    files = {"cluster/all.yaml": [flux("app"), flux("disks")], "app/all.yaml": claim("data", "shop")}

    found = repo.diff(
        files | {"disks/all.yaml": volume(before)}, {"disks/all.yaml": volume(after), "app/all.yaml": ""}
    )

    assert errors(found) == ["loss PersistentVolumeClaim/data"] * status


def storage_class(policy, default):
    marks = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}} if default else {}
    found = obj("StorageClass", "fast", None, "storage.k8s.io/v1", metadata=marks, reclaimPolicy=policy)
    return {"cluster/class.yaml": found}


@pytest.mark.parametrize(
    ("at_first", "spec", "status"),
    [
        pytest.param(("Retain", True), {"storageClassName": "fast"}, 0, id="it has always retained"),
        pytest.param(("Delete", True), {"storageClassName": "fast"}, 1, id="it retains only since later"),
        pytest.param(("Retain", False), {}, 1, id="it is the default only since later"),
    ],
)
def test_a_class_does_not_speak_for_a_claim_that_is_older_than_its_policy(repo, at_first, spec, status):
    data = claim("data", "shop", spec=spec)
    repo.commit(storage_class(*at_first) | {"cluster/old.yaml": data})
    repo.commit(storage_class("Retain", True))

    found = repo.diff({"cluster/old.yaml": None, "cluster/new.yaml": data}, {"cluster/new.yaml": None})

    assert errors(found) == ["unchecked PersistentVolumeClaim/data"] * status
    assert named(found["unknown"]) == ["PersistentVolumeClaim/data"]


SCALINGS = {
    "to zero": ({"replicas": 0}, [0, 1, 2]),
    "by one": ({"replicas": 2}, [2]),
    "to the default": ({}, [1, 2]),
    "by a later start": ({"replicas": 3, "ordinals": {"start": 1}}, [0]),
    "up": ({"replicas": 4}, []),
    "with the policy taken back": ({"replicas": 0, "persistentVolumeClaimRetentionPolicy": {}}, []),
}


@pytest.mark.parametrize(("edit", "lost"), SCALINGS.values(), ids=SCALINGS)
def test_scaling_down_loses_claims_under_when_scaled_delete(repo, edit, lost):
    def files(**more):
        spec = {
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
        }
        return {"cluster/db.yaml": obj("StatefulSet", "db", "shop", "apps/v1", spec=spec | more)}

    found = repo.diff(files(replicas=3), files(**edit))

    assert errors(found) == [f"loss PersistentVolumeClaim/data-db-{number}" for number in lost]
    assert {one["trigger"] for one in found["deletes"]} <= {"scaled-down"}


def test_the_note_on_an_orphan_says_what_deleting_it_would_take(repo):
    files = {
        "cluster/top.yaml": flux("top", prune=False),
        "top/all.yaml": [flux("app"), flux("lax", prune=False)],
        "app/all.yaml": [claim("data", "shop"), release("db")],
        "lax/all.yaml": obj("ConfigMap", "settings", "shop"),
    }

    found = repo.diff(files, {"top/all.yaml": ""})

    advice = {one["object"]["name"]: one["advice"][0] for one in found["findings"]}
    assert "also deletes PersistentVolumeClaim shop/data and HelmRelease shop/db" in advice["app"]
    [both] = [one["message"] for one in found["findings"] if one["object"]["name"] == "data"]
    assert "PersistentVolumeClaim shop/data and HelmRelease shop/db stay" in both
    assert advice["data"] == "Deleting it by hand may destroy data for good."
    assert advice["lax"] == "Delete by hand what is not wanted."


XRD = {
    "group": "example.com",
    "names": {"kind": "XStore"},
    "claimNames": {"kind": "Store", "plural": "stores"},
}
DATA = {
    "CloudNativePG": obj("Cluster", "db", "shop", "postgresql.cnpg.io/v1", spec={"instances": 1}),
    "ACK": obj("DBInstance", "db", "shop", "rds.services.k8s.aws/v1alpha1", spec={"engine": "postgres"}),
    "a Crossplane claim, by its definition": obj("Store", "db", "shop", "example.com/v1", spec={"size": 1}),
    "Strimzi": obj("KafkaTopic", "db", "shop", "kafka.strimzi.io/v1beta2", spec={}),
    "Giant Swarm": obj(
        "App", "db", "shop", "application.giantswarm.io/v1alpha1", spec={"name": "cluster-aws"}
    ),
}


@pytest.mark.parametrize("data", DATA.values(), ids=DATA)
def test_what_the_profiles_say_holds_data_is_lost_in_a_removal_and_at_risk_in_a_rename(repo, data):
    files = {
        "cluster/apis.yaml": flux("apis"),
        "apis/a.yaml": obj(
            "CompositeResourceDefinition", "x", None, "apiextensions.crossplane.io/v1", spec=XRD
        ),
        "cluster/app.yaml": flux("app"),
        "app/a.yaml": data,
    }

    assert errors(repo.diff(files, {"app/a.yaml": ""})) == [f"loss {data['kind']}/db"]
    assert errors(repo.diff(files, {"cluster/app.yaml": flux("new", "app")})) == [f"move {data['kind']}/db"]


def test_a_control_plane_that_goes_without_its_cluster_is_a_loss(repo):
    group = "controlplane.cluster.x-k8s.io"
    reference = {"controlPlaneRef": {"apiGroup": group, "kind": "KubeadmControlPlane", "name": "main"}}
    files = {
        "cluster/all.yaml": [flux("app"), flux("planes")],
        "app/a.yaml": obj("Cluster", "prod", "shop", "cluster.x-k8s.io/v1beta2", spec=reference),
        "planes/a.yaml": obj("KubeadmControlPlane", "main", "shop", f"{group}/v1beta2"),
    }

    found = repo.diff(files, {"planes/a.yaml": ""})

    assert [one["what"] for one in found["loses"]] == ["Cluster shop/prod, which cannot live without it"]
    assert found["unknown"] == []

    repo.write({"app/a.yaml": ""})
    assert (named(repo.report()["loses"]), repo.report()["unknown"]) == (["Cluster/prod"], [])


def database(**spec):
    return obj("Database", "orders", "shop", "postgresql.cnpg.io/v1", spec={"name": "orders", **spec})


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        pytest.param([database()], [database(ensure="absent")], 1, id="it is to be dropped"),
        pytest.param([], [database(ensure="absent")], 1, id="a new object drops it"),
        pytest.param(
            [database(ensure="absent")], [database(ensure="absent", owner="a")], 0, id="it was dropped"
        ),
        pytest.param([database()], [database(owner="a")], 0, id="another field changes"),
    ],
)
def test_an_edit_that_tells_an_operator_to_drop_a_database_is_a_loss(repo, before, after, status):
    other = obj("ConfigMap", "settings", "shop")
    files = {"cluster/all.yaml": flux("app"), "app/all.yaml": [other, *before]}

    found = repo.diff(files, {"app/all.yaml": [other, *after]})

    assert (found["exit"], named(found["loses"])) == (status, ["Database/orders"] * status)
    if status:
        assert (
            found["findings"][0]["message"]
            == "Database shop/orders now tells its operator to destroy the database."
        )
        accepted = repo.diff(files, {"app/all.yaml": [other, *after]}, "--confirm", "Database/shop/orders")
        assert accepted["exit"] == 0


def test_a_removed_kind_that_no_profile_knows_is_unknown_and_passes(repo):
    other, ledger = obj("ConfigMap", "settings", "shop"), obj("Ledger", "books", "shop", "example.com/v1")

    found = repo.diff(
        {"cluster/all.yaml": flux("app"), "app/all.yaml": [other, ledger]}, {"app/all.yaml": ""}
    )

    assert (found["exit"], named(found["unknown"])) == (0, ["Ledger/books"])
