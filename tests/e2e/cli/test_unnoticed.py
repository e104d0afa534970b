"""What no denial tells of: a delete during an outage, what a release's Pods leave, and a mistyped label."""

from lab import verdicts
from lab.lab import MODE_LABEL, unique
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.chartparts import account, deployment, hook, job, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import exists, secret, wait_until_gone, wait_until_present
from lab.wait import wait_for
from tests.support.cli import kind_and_name, report

OPERATOR_IMAGE = "lab.invalid/service-maker"


def test_a_namespace_is_deleted_under_a_cluster_while_the_webhook_is_down(lab, guard):
    namespace = lab.namespace("outage", "enforce")
    cluster = WorkloadCluster(lab, namespace).create()
    cluster.hold()

    def count():
        return guard.metric("pruneguard_stranded_objects", state="terminating")

    guard.stop()
    try:
        lab.api.delete("Namespace", namespace)
        wait_until_gone(lab, cluster.kubeconfig)
        guard.start()

        found = report(lab, "status", "-n", namespace)

        assert found["exit"] == 1
        lost = next(one for one in found["stranded"] if one["code"] == "provider-missing")
        assert f"Namespace {namespace} is stuck. Cluster {namespace}/prod" in lost["message"]
        assert "MachinePool/prod-pool" in map(kind_and_name, lost["objects"])
        counted = wait_for(lambda: (now := count()) >= len(lost["objects"]) and now, "the metric")
    finally:
        cluster.abandon()
    wait_for(lambda: count() <= counted - len(lost["objects"]), "the metric to fall")


def test_a_hooks_secret_and_an_operators_service_are_reported_and_not_deleted(lab, guard):
    namespace, name = lab.namespace("makers", "enforce"), unique("makers")
    service = manifest("v1", "Service", "metrics", namespace, spec={"clusterIP": "None"})
    made, by_hand = [secret("certificate", namespace), service], secret("by-hand", namespace)
    script = pod_spec("maker", script="kubectl create secret generic certificate --from-literal=key=x")
    manifests = [
        *account("maker", namespace, rule("", "secrets", "create"), rule("", "services", "create")),
        hook(job("certify", namespace, script), "post-install", policy="hook-succeeded"),
        deployment("operator", namespace, pod_spec("maker", image=OPERATOR_IMAGE)),
    ]

    def operate(container):
        container.api.create(service)
        return container.run_until_stopped()

    def is_noted():
        records = lab.api.list("ConfigMap", "pruneguard-system", labels="pruneguard.io/record=creations")
        return any(one["data"]["record"].count(namespace) == 1 + len(made) for one in records)

    with Release(lab, 4, name, namespace, manifests) as release:
        release.kubelet.register(OPERATOR_IMAGE, operate)
        release.install()
        lab.api.create(by_hand)
        wait_until_present(lab, *made)
        wait_for(is_noted, "both objects to be noted")
        release.uninstall()
        wait_for(lambda: not release.remaining(), "the release's objects to go")

        found = report(lab, "status", "-n", namespace)

        left = {kind_and_name(one["object"]): one for one in found["leftovers"]}
        assert (found["exit"], left.keys()) == (1, {"Secret/certificate", "Service/metrics"})
        assert f"created by a Pod of Helm release {namespace}/{name}" in left["Service/metrics"]["reason"]
        assert "certificate" in verdicts.paste(lab, left["Secret/certificate"]["command"])
        assert all(exists(lab, obj) for obj in made)


def test_a_mistyped_label_gets_a_warning_when_it_is_set(lab, guard):
    namespace = lab.namespace("typo")
    lab.api.create(secret("keys", namespace))

    def warnings(kind, name, labels):
        lab.api.patch(kind, name, namespace if kind == "Secret" else None, {"metadata": {"labels": labels}})
        return list(lab.api.warnings)

    for value in ("enforced", "Enforce"):
        assert warnings("Namespace", namespace, {MODE_LABEL: value}) == [
            f"The label {MODE_LABEL}={value} has no effect. Did you mean {MODE_LABEL}=enforce?"
        ]
    assert warnings("Namespace", namespace, {"team": "shop"}) == []
    assert warnings("Namespace", namespace, {MODE_LABEL: "enforce"}) == []
    assert "pruneguard.io/protect=true?" in warnings("Secret", "keys", {"pruneguard.io/protect": "True"})[0]
    assert warnings("Secret", "keys", {"pruneguard.io/protect": "false"}) == []
