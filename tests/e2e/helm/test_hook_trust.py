"""Neither a review nor a release record is believed, and a bad record harms nobody."""

import json

import pytest

from lab.api import address
from lab.lab import unique
from lab.scenarios.helm.chartparts import RBAC, account, annotated, hook, manifest, rule
from tests.support.charts import pack, release_json, unpack
from tests.support.releases import (
    STAMP,
    is_recorded,
    last_warnings,
    made_up_record,
    record_secret,
    release_of,
    wait_for_report,
    wait_until_swept,
)
from webhook.deployers.helm.record import MAX_INFLATED_BYTES


def leftovers(namespace, events="pre-install,pre-upgrade,pre-delete"):
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", f"{namespace}-setup")
    return [
        hook(obj, events, policy="hook-failed")
        for obj in (manifest("v1", "ServiceAccount", "setup", namespace), role)
    ]


@pytest.mark.overlap
def test_a_made_up_record_cannot_claim_or_remove_anothers_hooks(lab, guard):
    tenant = lab.namespace("tenant", "enforce")
    with (
        release_of(lab, 4, "enforce", leftovers) as installed,
        release_of(lab, 4, "enforce", leftovers) as installing,
    ):
        installed.install()
        plain = lab.api.create(manifest("v1", "ServiceAccount", "setup", tenant))
        claimed = [*installed.manifests, *installing.manifests, leftovers(tenant)[0]]
        running = {obj["metadata"]["name"] for obj in claimed}
        record = release_json(claimed, "fake", installed.namespace, running)
        secret = lab.api.create(made_up_record(tenant, "fake", "pending-install", record), manager="helm")

        installing.install()
        assert not any(STAMP in obj["metadata"]["annotations"] for obj in installing.remaining())
        before = [*installed.remaining(), *installing.remaining(), plain]
        for entry in record["hooks"]:
            entry["last_run"]["started_at"] = "2030-01-01T00:00:00Z"
        lab.api.update(made_up_record(tenant, "fake", "uninstalling", record), manager="helm")
        assert is_recorded(lab, tenant)
        lab.api.delete(*address(secret))
        wait_until_swept(lab, tenant)

        assert len(before) == 5
        assert [lab.api.get(*address(obj)) for obj in before] == before


@pytest.mark.overlap
def test_a_made_up_review_removes_nothing(lab, guard):
    def review(path, old, status):
        record = json.loads(unpack(old["data"]["release"]))
        for entry in record["hooks"]:
            entry |= {"last_run": {"phase": "Running", "started_at": "2030-01-01T00:00:00Z"}}
            entry |= {"delete_policies": ["hook-failed"], "events": ["pre-upgrade", "pre-delete"]}
        new = old | {"data": {"release": pack(record)}}
        new["metadata"] = old["metadata"] | {"labels": old["metadata"]["labels"] | {"status": status}}
        request = {
            "uid": "1",
            "kind": {"group": "", "version": "v1", "kind": "Secret"},
            "operation": "UPDATE",
        }
        request |= {
            "namespace": release.namespace,
            "userInfo": {"username": "admin", "groups": ["system:masters"]},
            "fromApiServer": True,
            "object": new,
            "oldObject": old,
        }
        answer = guard.post(
            path, {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
        )
        assert answer.json()["response"]["allowed"]

    with release_of(lab, 3, "enforce", leftovers) as release:
        release.install()
        before, secret = release.remaining(), record_secret(release)

        for path in ("/hooks", "/hooks/guessed"):
            review(path, secret, "pending-upgrade")
            review(path, secret, "uninstalling")
        assert not is_recorded(lab, release.namespace)
        with release_of(lab, 3, "enforce", lambda namespace: leftovers(namespace, "pre-install")) as later:
            later.install()
            later.uninstall()
            wait_until_swept(lab, later.namespace)
            assert later.remaining() == []

        assert len(before) == 2
        assert release.remaining() == before
        assert record_secret(release) == secret


@pytest.mark.overlap
def test_marks_that_a_tenant_patches_onto_anothers_binding_do_not_get_it_swept(lab, guard):
    with release_of(lab, 4, "enforce", leftovers) as release:
        name, home = release.name, release.namespace
        rights = account("tenant", home, rule("*", "*", "*"))
        rights += account(
            home,
            home,
            rule(RBAC, "clusterroles", "*"),
            rule(RBAC, "rolebindings", "patch"),
            cluster_wide=True,
        )[1:]
        rights[-1]["subjects"] = rights[2]["subjects"]
        release.extras += map(lab.api.create, rights)
        as_tenant = ("--kubeconfig", str(lab.kubeconfig_for(lab.token(home, "tenant"))))
        marks = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": home}
        marks |= {"helm.sh/hook": "pre-install", STAMP: f"{home}/{name}"}
        # Where the mode is enforce, the webhook would undo the stamp, so that is written before the opt-in.
        victims = [account("admins", lab.namespace("victim"), rule("", "pods", "get"))[2] for _ in range(2)]
        victims = [lab.api.create(annotated(binding, marks)) for binding in victims]
        opt_in = {"metadata": {"labels": {"pruneguard.io/mode": "enforce"}}}
        lab.api.patch("Namespace", victims[1]["metadata"]["namespace"], None, opt_in)
        release.install(*as_tenant)

        release.uninstall(*as_tenant)

        wait_for_report(
            release, "LeftoversKept", "it is not opted in", "the user who ran Helm may not delete it"
        )
        wait_until_swept(lab, home)
        assert release.remaining() == []
        assert [lab.api.get(*address(binding)) for binding in victims] == victims


@pytest.mark.overlap
def test_an_update_cannot_point_a_stamp_at_another_release(lab, guard):
    namespace = lab.namespace("stamp", "enforce")
    restored = annotated(
        hook(manifest("v1", "ServiceAccount", unique("a"), namespace), "test"), {STAMP: "a/b"}
    )
    lab.api.create(restored)

    changed = lab.api.patch(*address(restored), {"metadata": {"annotations": {STAMP: "c/d"}}})

    assert changed["metadata"]["annotations"][STAMP] == "a/b"


def test_a_corrupt_or_oversized_record_is_stored_as_it_is_with_a_warning(lab, guard):
    namespace, skipped = (
        lab.namespace("corrupt", "enforce"),
        guard.metric("pruneguard_skipped_release_records_total"),
    )
    cases = {
        "corrupt": (b'{"name": "hunter2', "not the JSON of a Helm release"),
        "oversized": (b" " * (MAX_INFLATED_BYTES + 1), "inflates past 16 MiB"),
    }
    for name, (content, cause) in cases.items():
        secret = made_up_record(namespace, name, "pending-install", content)

        assert lab.api.create(secret, manager="helm")["data"] == secret["data"]

        assert cause in last_warnings(lab)
        lab.api.update(made_up_record(namespace, name, "uninstalling", content))
        assert is_recorded(lab, namespace)
        lab.api.delete(*address(secret))
    wait_until_swept(lab, namespace)
    assert guard.metric("pruneguard_skipped_release_records_total") == skipped + 4
    assert "hunter2" not in guard.output()
