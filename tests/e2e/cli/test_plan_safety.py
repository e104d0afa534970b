"""`plan` and `teardown` delete nothing that the user has not agreed to, and never guess at a verdict."""

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios import gitops
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.chartparts import RBAC, manifest
from lab.scenarios.objects import exists, live, secret
from lab.standins.metadata import is_deleting
from lab.wait import wait_for
from tests.support.cli import kind_and_name, pruneguard, report, start, target


def test_a_release_whose_manifest_lists_the_blocker_is_removed_through_its_installer(lab, guard):
    tenant = lab.namespace("tenant", "enforce")
    access = secret("access", tenant)
    app = gitops.app("ingress", tenant, "ingress", {"inCluster": False, "secret": access["metadata"]})
    lab.api.create(access)
    gitops.wait_until_installed(
        lab, lab.api.create(gitops.installer(lab, "HelmRelease", "apps", tenant, [app]))
    )

    denial = verdicts.wait_for_verdict(lab, access, "deny")

    assert denial.commands == [f"kubectl -n {tenant} delete helmrelease apps"]
    assert report(lab, "plan", *target(access))["steps"][0]["command"] == denial.commands[0]


@pytest.mark.overlap("no_guard")
def test_yes_alone_does_not_agree_to_a_namespace_outside_the_delete(lab, no_guard):
    home, other = lab.namespace("deployer"), manifest("v1", "Namespace", unique("shop"))
    account = lab.api.create(manifest("v1", "ServiceAccount", "deployer", home))
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", "name": "deployer", "namespace": home}]
    binding = lab.api.create(
        manifest(f"{RBAC}/v1", "ClusterRoleBinding", home, roleRef=role, subjects=subjects)
    )
    reader = gitops.deploy(lab, [other], home, serviceAccountName="deployer")
    arguments = ("teardown", *target(account), "--yes")

    refused = pruneguard(lab, *arguments)

    assert (refused.exit_code, is_deleting(live(lab, reader))) == (2, False)
    flags = refused.stderr.partition("add: ")[2].split()
    assert flags == ["--also", f"namespace/{other['metadata']['name']}"]
    assert start(lab, *arguments, *flags).wait(90).returncode == 0
    assert (exists(lab, other), exists(lab, account)) == (False, False)
    lab.api.delete(*address(binding))


@pytest.mark.overlap("no_guard")
def test_an_account_that_is_bound_to_view_gets_no_verdict(lab, no_guard):
    cluster = WorkloadCluster(lab, lab.namespace("viewed"), provider="hetzner").create()
    name, home = cluster.namespace, f"ns/{cluster.namespace}"
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": name}]
    lab.api.create(manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=subjects))
    viewer = {"kubeconfig": lab.kubeconfig_for(lab.token(name, "default"))}

    text = wait_for(lambda: (run := pruneguard(lab, "plan", home, **viewer)).stdout and run, "the binding")
    found = report(lab, "plan", home, **viewer)
    torn_down = pruneguard(lab, "teardown", home, "--yes", **viewer)
    insisted = start(lab, "teardown", home, "--yes", "--allow-partial", "--kubeconfig", viewer["kubeconfig"])

    assert (text.exit_code, found["exit"], found["verdict"], torn_down.exit_code) == (2, 2, "unknown", 2)
    assert "allow" not in text.stdout
    assert "what you may not read could change the plan" in torn_down.stderr
    assert "you may not delete Namespace" in insisted.wait(60).stderr
    assert kind_and_name(report(lab, "plan", home)["breaks"][0]["dependent"]) == "Cluster/prod"
