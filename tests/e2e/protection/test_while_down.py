"""Protection holds while no replica answers, and nothing else is touched. The server has `--register-url`."""

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.chartparts import RBAC, pod_spec
from lab.scenarios.objects import annotate, secret, wait_until_gone
from lab.scenarios.protection import CONFIRM, bound_claim, is_intact, protect
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for
from tests.support.cli import pruneguard, report
from webhook.graph.names import DEFAULT_OWN_NAMESPACE

OTHER = "early.example.com/v1/Earlybird"
PROFILE = "{version: 1, name: own, irreplaceable: [{kind: ResourceQuota, loses: its history}]}"


def labelled(obj, **labels):
    return marked(obj, "labels", {f"pruneguard.io/{key}": value for key, value in labels.items()})


def test_what_is_protected_is_refused_and_nothing_else(lab, start_guard, home, tenant, tmp_path):
    (tmp_path / "own.yaml").write_text(PROFILE)
    guard = start_guard("--profiles", str(tmp_path))
    plain, audited = lab.namespace("plain", "enforce"), lab.namespace("audited", "audit")
    protect(lab, manifest("v1/Namespace", audited))
    create = lab.api.create

    def managed(**spec):
        obj = manifest(OTHER, unique("bucket"), tenant, spec={"forProvider": {}, **spec})
        obj["metadata"]["finalizers"] = ["finalizer.managedresource.crossplane.io"]
        return create(obj)

    pod = create(labelled(manifest("v1/Pod", "web", tenant, spec=pod_spec()), protect="true"))
    data, owner = bound_claim(lab, "data", tenant), create(manifest(OTHER, "db", tenant))
    owned = bound_claim(lab, "owned", tenant, owner=owner)
    role = manifest(f"{RBAC}/v1/ClusterRole", unique("role"))
    refused = {
        "a bound claim": data,
        "a Cluster": create(WorkloadCluster(lab, tenant).cluster),
        "a managed resource": managed(),
        "one with an explicit Delete": managed(deletionPolicy="Orphan", managementPolicies=["Delete"]),
        "a profile's kind": create(manifest("v1/ResourceQuota", "quota", tenant)),
        "a labelled object": create(labelled(secret("keys", plain), protect="true")),
        "a cluster-scoped one": create(labelled(role, protect="true", mode="enforce")),
        "the Namespace": home,
    }
    admitted = {
        "another kind": create(secret("other", tenant)),
        "an orphaning managed resource": managed(deletionPolicy="Orphan"),
        "an observed one": managed(managementPolicies=["Observe"]),
        "scratch space": bound_claim(lab, "scratch", tenant, owner=pod),
        "an unbound claim": create(manifest("v1/PersistentVolumeClaim", "new", tenant, spec=data["spec"])),
        "an exempt object": create(labelled(manifest("v1/ResourceQuota", "x", tenant), protect="false")),
        "a Pod that the label was copied to": pod,
        "a claim in another namespace": bound_claim(lab, "data", plain),
        "a claim in audit mode": bound_claim(lab, "data", audited),
        "another Namespace": manifest("v1/Namespace", lab.namespace("empty", "enforce")),
        "a Namespace in audit mode": manifest("v1/Namespace", audited),
    }
    guard.kill()

    assert [name for name, obj in refused.items() if not verdicts.fails_closed(lab, obj)] == []
    assert [name for name, obj in admitted.items() if verdicts.fails_closed(lab, obj)] == []
    for key, value, counts in (
        (CONFIRM, " ", False),
        (CONFIRM, '"<Reason>"', False),
        (CONFIRM, "it has moved", True),
        ("pruneguard.io/allow-delete", "it has moved", True),
        ("clusterctl.cluster.x-k8s.io/delete-for-move", "", True),
    ):
        annotate(lab, data, key, value)
        assert verdicts.fails_closed(lab, data) != counts, (key, value)
        annotate(lab, data, key, None)

    # An owner's delete is not seen, but the garbage collector's is refused, now and once pruneguard is back.
    lab.api.delete(*address(owner))
    guard.start()
    assert "remove its ownerReferences" in verdicts.wait_for_verdict(lab, owned, "deny").denial
    assert is_intact(lab, owned)
    status = pruneguard(lab, "status", "-n", tenant)
    assert status.exit_code == 1
    assert f"pruneguard confirm persistentvolumeclaim/owned -n {tenant}" in status.stdout
    wait_for(lambda: guard.metric("pruneguard_awaited_confirmations") == 1, "the metric to show it")
    wait_for(
        lambda: data["metadata"]["uid"] in str(lab.api.list("ConfigMap", DEFAULT_OWN_NAMESPACE)),
        "the leader's list",
    )
    guard.stop()

    annotate(lab, home, CONFIRM, "the tenant has left")
    lab.api.delete(*address(home))
    wait_until_gone(lab, data, owned)
    guard.start()
    traced = f"PersistentVolumeClaim {tenant}/data was protected at"
    wait_for(lambda: traced in str(report(lab, "status")["audit"]["entries"]), "the loss to be audited")
    guard.kill()

    assert verdicts.fails_closed(lab, role)
    assert pruneguard(lab, "retire", "--yes").exit_code == 0
    wait_for(lambda: not verdicts.fails_closed(lab, role), "the API server to forget the webhooks")
    lab.api.delete(*address(role))
