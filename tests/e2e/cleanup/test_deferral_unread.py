"""What pruneguard may not list is missing from its graph, and a deferred delete must not take it for gone."""

import pytest

from lab.api import address
from lab.scenarios.helm import still_running
from lab.scenarios.helm.chartparts import RBAC, account, rule
from lab.scenarios.objects import exists, wait_until_gone
from lab.wait import wait_for

_ENUMERATED = {"": "/api/v1", RBAC: f"/apis/{RBAC}/v1"}


@pytest.fixture
def limited(lab):
    """A kubeconfig, and a function that leaves it every right but those to one core or RBAC resource."""
    home = lab.namespace("limited")
    rights = [lab.api.create(obj) for obj in account(home, home, rule("*", "*", "*"), cluster_wide=True)]
    kubeconfig = lab.kubeconfig_for(lab.token(home, home))
    groups = {group["name"] for group in lab.api.request("GET", "/apis").json()["groups"]}
    resources = [(group, "*") for group in groups - _ENUMERATED.keys()]
    for group, path in _ENUMERATED.items():
        resources += [(group, one["name"]) for one in lab.api.request("GET", path).json()["resources"]]

    def withhold(resource):
        rules = [rule(group, name, "*") for group, name in resources if name != resource]
        lab.api.patch(*address(rights[1]), {"rules": rules})
        question = ("auth", "can-i", "list", resource, "-A", "--kubeconfig", kubeconfig)
        wait_for(lambda: lab.kubectl(*question, check=False).stdout.startswith("no"), "the role to count")

    yield kubeconfig, withhold
    for obj in rights:
        lab.api.delete(*address(obj))


def test_it_waits_while_its_blocker_or_a_link_to_that_cannot_be_read(lab, limited, start_guard):
    kubeconfig, withhold = limited
    guard = start_guard("--kubeconfig", str(kubeconfig))
    with still_running.set_up(lab, 4, "enforce", with_hook=True) as release:
        pod, held = release.pod(), [release.account, *release.hook_needs]
        release.uninstall()

        # The stopping Pod is a blocker. The hook needs its Role only by way of the binding.
        for resource in ("pods", "rolebindings"):
            guard.stop()
            withhold(resource)
            guard.start()

            wait_for(lambda: guard.metric("pruneguard_deferred_deletes"), "a pass over the deferrals")
            assert [address(obj) for obj in held if not exists(lab, obj)] == [], resource

        # No need of this release leads through a Service, so that holds nothing up.
        guard.stop()
        withhold("services")
        guard.start()
        assert release.finish_hook()
        release.kubelet.release(pod)
        wait_until_gone(lab, *held)
