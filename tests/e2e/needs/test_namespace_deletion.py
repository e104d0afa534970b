"""A Namespace whose finalizers finish unaided is deleted untouched."""

from lab import verdicts
from lab.scenarios import gitops, references
from lab.scenarios.helm import chartparts
from lab.scenarios.objects import live, secret, wait_until_gone
from lab.standins.kubelet.node import Kubelet
from lab.standins.loop import Loop
from lab.standins.metadata import is_deleting, manifest, remove_finalizer
from lab.wait import wait_for

BALANCER_FINALIZER = "service.kubernetes.io/load-balancer-cleanup"


def test_volumes_load_balancers_and_operators_that_live_elsewhere_do_not_hold_it(lab, guard):
    Kubelet.of(lab)
    tenant, platform = lab.namespace("tenant", "enforce"), lab.namespace("platform", "enforce")
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = manifest("v1/PersistentVolumeClaim", "data", tenant, spec=storage)
    balancer = manifest("v1/Service", "web", tenant, spec={"type": "LoadBalancer", "ports": [{"port": 80}]})
    balancer["metadata"]["finalizers"] = [BALANCER_FINALIZER]
    settings = secret("settings", tenant)
    workload = chartparts.deployment("web", tenant, chartparts.pod_spec(mounts=[claim, settings]))
    gitops.deploy(lab, [claim, balancer, settings, workload], tenant)
    remote = references.remote_app(lab, tenant, references.remote_app(lab, platform).provider)
    wait_for(lambda: lab.api.list("Pod", tenant, fields="status.phase=Running"), "a running Pod")
    assert live(lab, claim)["metadata"]["finalizers"] == ["kubernetes.io/pvc-protection"]
    verdicts.wait_for_verdict(lab, remote.provider, "deny")
    namespace = manifest("v1/Namespace", tenant)

    def release_balancer(service):
        if is_deleting(service):
            remove_finalizer(lab.api, service, BALANCER_FINALIZER)

    with Loop(lab.api, "Service", release_balancer, namespace=tenant):
        assert verdicts.delete(lab, namespace).verdict == "allow"
        wait_until_gone(lab, namespace)
