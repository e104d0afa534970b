"""The shipped chart, failing closed, from its installation to its removal.

A review that fails is then an error that the client sees.
"""

import contextlib
import socket
import ssl
from base64 import b64decode

import pytest

from lab import verdicts
from lab.api import ApiError, address
from lab.flux.objects import REQUESTED_AT
from lab.lab import unique
from lab.scenarios import gitops, references
from lab.scenarios.helm import hook_account
from lab.scenarios.objects import exists, secret, wait_until_gone
from lab.scenarios.protection import bound_claim, lose_owner, protect, tenant_namespace
from lab.shipped.install import CONFIGURATIONS, Shipped
from lab.standins.metadata import manifest, marked
from lab.traffic import Traffic
from lab.wait import wait_for


@pytest.fixture(scope="module")
def shipped(lab, shared_guard):
    shared_guard.close()
    with Shipped(lab, helm=4) as shipped:
        shipped.deploy({"failurePolicy": "Fail", "extraArgs": ["--lease-seconds=6"]})
        yield shipped


@contextlib.contextmanager
def deferred_account(lab, shipped):
    """A release that is uninstalled but for the ServiceAccount of its Pod, which is slow to end."""
    with hook_account.set_up(lab, 4, "enforce", "fixed") as release:
        pod = release.linger()
        account = manifest("v1/ServiceAccount", release.account, release.namespace)
        release.uninstall()
        assert exists(lab, account)
        assert lab.api.list("ConfigMap", shipped.namespace, labels="pruneguard.io/record=deferral")
        yield account, lambda: release.kubelet.release(pod)


def pending_prune(lab):
    """A Secret that a commit has removed and that Flux 1.8 has forgotten, and the App that needs it."""
    namespace = lab.namespace("pruned", "enforce")
    needed = secret("needed", namespace)
    reader = gitops.deploy(lab, [needed], namespace)
    app = references.remote_app(lab, namespace, needed).dependent
    verdicts.wait_for_verdict(lab, needed, "deny")
    gitops.commit(lab, reader, [])
    verdicts.wait_for_event(lab, reader, "DeletePending")
    return needed, app


def test_replicas_that_start_together_serve_one_certificate_and_elect_one_leader(shipped):
    first, second = shipped.replicas
    assert first.certificate() == second.certificate()
    assert len(shipped.runs[0].logs("certificate-issued") + shipped.runs[1].logs("certificate-issued")) == 1
    shipped.leader()
    assert shipped.metric("pruneguard_leader") == 1


def test_the_ca_and_the_certificate_are_replaced_with_no_restart_and_no_failed_review(lab, shipped, held):
    replicas, failed_calls = shipped.replicas, shipped.failed_calls()
    old = replicas[0].certificate()
    with Traffic(lab, held) as traffic:
        lab.api.delete("Secret", "pruneguard-tls", shipped.namespace)
        wait_for(lambda: all(replica.certificate() != old for replica in replicas), "the new certificate")
    assert traffic.faults == []
    # Open connections never see the new certificate, so try the API server's bundle on a fresh one.
    for webhook in shipped.webhooks().values():
        trust = ssl.create_default_context(cadata=b64decode(webhook["clientConfig"]["caBundle"]).decode())
        with socket.create_connection((replicas[0].host, replicas[0].port)) as connection:
            trust.wrap_socket(connection, server_hostname=f"pruneguard.{shipped.namespace}.svc").close()
    assert shipped.failed_calls() == failed_calls
    assert shipped.replicas == replicas


def test_an_upgrade_restarts_every_replica_with_no_failed_review(lab, shipped, held):
    before, failed_calls = shipped.replicas, shipped.failed_calls()
    with Traffic(lab, held) as traffic:
        shipped.deploy({"podAnnotations": {"restarted": "once"}})
    assert traffic.faults == []
    assert shipped.failed_calls() == failed_calls
    assert [replica.container.children[0].returncode for replica in before] == [0, 0]


def test_the_api_server_posts_to_a_secret_path_and_the_bare_route_still_answers(lab, shipped, held):
    unverified = shipped.metric("pruneguard_unverified_reviews_total")

    assert verdicts.ask(lab, held).verdict == "deny"
    assert shipped.metric("pruneguard_unverified_reviews_total") == unverified

    assert shipped.replicas[0].verdict(held) == "deny"
    assert shipped.metric("pruneguard_unverified_reviews_total") == unverified + 1


def test_helm_and_the_server_own_no_field_in_common(lab, shipped):
    name = unique("annotated")
    lab.api.create(marked(manifest("v1/Namespace", name), "annotations", {"pruneguard.io/mode": "audit"}))
    wait_for(lambda: name in str(shipped.webhooks().get("linked.hooks.pruneguard.io")), "the link")
    for kind in CONFIGURATIONS:
        entries = lab.api.require(kind, "pruneguard")["metadata"]["managedFields"]
        owned = {entry["manager"]: entry["fieldsV1"]["f:webhooks"] for entry in entries}
        assert owned["pruneguard"].keys() > owned["helm"].keys()
        assert "caBundle" not in str(owned["helm"])
        for webhook, of_helm in owned["helm"].items():
            own = owned["pruneguard"][webhook]
            assert own.pop("f:clientConfig") == {"f:caBundle": {}, "f:service": {"f:path": {}}}
            # What is left fills the webhook that lists objects by UID, if other tests have left any.
            assert own.keys() <= {"f:rules", "f:matchConditions"} - of_helm.keys()
    lab.api.delete("Namespace", name)


def test_of_a_kustomizations_own_fields_its_account_may_change_only_the_request(lab, shipped):
    reader = lab.api.create(gitops.kustomization(lab, "apps", lab.namespace("fleet"), suspend=True))
    as_pruneguard = lab.api.with_token(lab.token(shipped.namespace, "pruneguard"))

    as_pruneguard.patch(*address(reader), {"metadata": {"annotations": {REQUESTED_AT: "now"}}})

    marks = [{"labels": {"a": "b"}}, {"annotations": {"a": "b"}}, {"finalizers": ["lab.example/test"]}]
    for change in ({"spec": {"path": "./other"}}, *({"metadata": one} for one in marks)):
        with pytest.raises(ApiError, match="may only request a reconciliation"):
            as_pruneguard.patch(*address(reader), change)
        lab.api.patch(*address(reader), change)


def test_another_replica_finishes_the_deferred_and_pending_deletes_of_a_killed_leader(lab, shipped, held):
    pruned, app = pending_prune(lab)
    with deferred_account(lab, shipped) as (account, end_pod), Traffic(lab, held) as traffic:
        namespace = account["metadata"]["namespace"]
        bystander = lab.api.create(secret("bystander", namespace))
        leader, earlier = shipped.leader(), len(shipped.logs("deferred-delete"))
        # As when its Node fails: it neither gives up the Lease nor comes back.
        leader.kill()
        leader.container.stopping.set()
        lab.api.delete(*address(leader.container.pod), grace=0)
        end_pod()
        wait_until_gone(lab, account)
        lab.api.delete(*address(app))
        wait_until_gone(lab, pruned)
        records = "ConfigMap", shipped.namespace
        wait_for(lambda: not lab.api.list(*records, labels="pruneguard.io/record=deferral"), "no deferral")
        wait_for(lambda: len(shipped.logs("deferred-delete")) > earlier, "the delete to be logged")
        deletes = [line["object"] for line in shipped.logs("deferred-delete")]
        assert len(deletes) == len(set(deletes))
        assert not any(namespace in line["object"] for line in leader.logs("deferred-delete"))
        assert exists(lab, bystander)
        shipped.wait_until_serving()
    # A review that was on its way to the killed replica fails, and here that refuses the request.
    assert traffic.wrongly_denied + traffic.wrongly_allowed == []


def test_an_uninstall_says_what_was_deferred_and_leaves_nothing(lab, shipped, held):
    with deferred_account(lab, shipped) as (account, _), tenant_namespace(lab) as home:
        data = bound_claim(lab, "data", home["metadata"]["name"])
        verdicts.wait_for_verdict(lab, data, "deny")
        lose_owner(lab, ownerless := bound_claim(lab, "ownerless", home["metadata"]["name"]))
        # Its own Namespace may be protected too.
        protect(lab, manifest("v1/Namespace", shipped.namespace))
        lab.kubectl("label", "namespace", shipped.namespace, "pruneguard.io/mode=enforce")
        said = shipped.uninstall()
        command = f"kubectl -n {account['metadata']['namespace']} delete serviceaccount "
        assert command + account["metadata"]["name"] in said.stdout + said.stderr
        assert f"{ownerless['metadata']['namespace']}/ownerless (10Gi)" in said.stdout + said.stderr
        volume = lab.api.require("PersistentVolume", ownerless["spec"]["volumeName"])
        assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
        assert f"kubectl patch persistentvolume {volume['metadata']['name']} " in said.stdout + said.stderr

        def left():
            kinds = ("Secret", "ConfigMap", "Lease", "Job", "Pod", "Role", "Service")
            objects = [obj for kind in kinds for obj in lab.api.list(kind, shipped.namespace)]
            objects += [obj for kind in (*CONFIGURATIONS, "ClusterRole") for obj in lab.api.list(kind)]
            return [address(obj) for obj in objects if "pruneguard" in obj["metadata"]["name"]]

        wait_for(lambda: not left(), "all that pruneguard made to go")
        assert [verdicts.delete(lab, obj).verdict for obj in (held, data, home)] == ["allow"] * 3
