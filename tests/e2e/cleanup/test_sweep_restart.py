"""A sweep is on record, so it outlives the process that began it."""

from lab.api import address
from lab.scenarios.helm import stale_leases
from lab.scenarios.helm.chartparts import account, hook, manifest, pod_spec, rule
from lab.scenarios.helm.release import names
from lab.scenarios.objects import wait_until_gone
from tests.support.releases import is_recorded, wait_until_swept


def test_a_leader_that_is_killed_halfway_finishes_the_sweep_once_it_is_back(lab, guard):
    with stale_leases.set_up(lab, 4, "enforce") as release:
        namespace, [pod] = release.namespace, release.pods()
        idle = manifest("v1", "ServiceAccount", "idle", namespace)
        busy = account(namespace, namespace, rule("", "nodes", "get"), cluster_wide=True)
        release.upgrade([*release.manifests, *(hook(obj, "pre-upgrade") for obj in (idle, *busy))])
        borrower = lab.api.create(manifest("v1", "Pod", "borrower", namespace, spec=pod_spec(namespace)))
        release.kubelet.linger(pod)
        release.uninstall()
        wait_until_gone(lab, idle)

        guard.kill()
        # No watch will tell the next leader of these.
        lab.api.delete(*address(borrower), grace=0)
        release.kubelet.release(pod)
        wait_until_gone(lab, pod, borrower)
        assert is_recorded(lab, namespace)
        assert names(release.remaining()) >= names(busy)
        assert len(release.holders()) == release.lease_count
        guard.start()

        wait_until_swept(lab, namespace)
        assert release.holders() == {}
        assert not names(release.remaining()) & names(busy)
