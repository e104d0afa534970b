"""`status` reports modes, holds, deferred deletes, audit mode's refusals and leftovers."""

import shlex

from lab import verdicts
from lab.scenarios import records
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.chartparts import hook, manifest
from lab.scenarios.helm.release import names
from lab.scenarios.objects import wait_until_gone
from lab.scenarios.operators import any_operator
from lab.scenarios.operators.guarded_operator import guarded
from lab.wait import wait_for
from tests.support.cli import as_printed, invoke, kind_and_name, pruneguard, release_target, report, target


def test_holds_and_what_audit_mode_would_have_refused(lab, guard):
    namespace = lab.namespace("audited", "audit")
    cluster = WorkloadCluster(lab, namespace).create()
    certificate = cluster.certificates[0]
    assert report(lab, "status", "-n", namespace)["exit"] == 0
    verdicts.wait_for_verdict(lab, certificate, "warn")
    verdicts.delete(lab, certificate)
    verdicts.wait_for_event(lab, certificate, "DeleteWouldBeDenied")

    found = report(lab, "status", "-n", namespace)

    assert (found["exit"], found["registered"]) == (1, True)
    assert found["namespaces"] == {"enforce": [], "audit": [namespace], "off": []}
    held = {kind_and_name(one["provider"]): one for one in found["held"]}
    assert (kind_and_name(held["Secret/prod-etcd"]["dependent"]), held["Secret/prod-etcd"]["mode"]) == (
        "Cluster/prod",
        "audit",
    )
    assert [held[f"Secret/prod-{use}"]["onlyInTeardown"] for use in ("etcd", "kubeconfig")] == [False, True]
    assert [kind_and_name(one["object"]) for one in found["wouldRefuse"]] == ["Secret/prod-ca"]
    assert f"for Cluster {namespace}/prod (audit)" in pruneguard(lab, "status", "-n", namespace).stdout


def test_a_deferred_delete_is_listed_explained_and_cancelled(lab, guard):
    def run(command, *flags):
        return pruneguard(lab, *shlex.split(command)[1:], *flags)

    with guarded(any_operator.set_up(lab, 4, "enforce", count=1)) as release:
        [resource] = release.resources()
        deployment = release.part("Deployment")
        # Stopped, it stays responsible for its finalizer.
        lab.api.patch(
            "Deployment", deployment["metadata"]["name"], release.namespace, {"spec": {"replicas": 0}}
        )
        wait_for(lambda: not release.pods(), "the operator to stop")
        release.uninstall()

        deferred = report(lab, "status", "-n", release.namespace)["deferred"]
        causes = report(lab, "why", *target(deployment))["causes"]

        [entry] = [one for one in deferred if one["object"]["kind"] == "Deployment"]
        assert [one["name"] for one in entry["waitFor"]] == [resource["metadata"]["name"]]
        assert [cause["code"] for cause in causes] == ["controller-stopped", "held"]
        assert "has deferred the delete" in causes[1]["message"]

        role = release.part("ClusterRole")
        [cancel_one] = report(lab, "why", *target(role))["causes"][1]["repairs"][0]["commands"]
        assert [one["cancel"] for one in deferred if one["object"]["kind"] == "ClusterRole"] == [cancel_one]
        assert "Would cancel" in run(cancel_one, "--dry-run").stdout
        assert records.deferrals(lab, release.namespace).keys() == names(release.controller)
        cancelled = run(cancel_one)
        assert names(release.controller) - records.deferrals(lab, release.namespace).keys() == names([role])

        event = verdicts.wait_for_event(lab, deployment, "DeleteDeferred")
        [cancel_all] = verdicts.commands_in(event["message"])
        assert f"  {as_printed(lab, cancel_all)}\n" in pruneguard(lab, "why", *release_target(release)).stdout
        assert cancelled.stdout.splitlines()[-1].strip() == as_printed(lab, cancel_all)
        verdicts.paste(lab, cancel_all)
        assert records.deferrals(lab, release.namespace) == {}
        assert (cancelled.exit_code, run(cancel_one).exit_code) == (0, 1)
        assert "pruneguard cancel" in verdicts.wait_for_event(lab, role, "DeferralCancelled")["message"]
        assert len(report(lab, "status", "-n", release.namespace)["givenUp"]) == len(release.controller)

        verdicts.paste(lab, *causes[0]["repairs"][0]["commands"])
        wait_until_gone(lab, resource)
        assert names(release.remaining()) == names(release.controller)
        release.install()


def test_leftovers_come_with_commands_that_remove_them(lab):
    namespace = lab.namespace("littered")
    spec = {"holderIdentity": "web-7c9f8-x2x4z_1", "renewTime": "2020-01-01T00:00:00.000000Z"}
    lab.api.create(manifest("coordination.k8s.io/v1", "Lease", "leader", namespace, spec=spec))
    lab.api.create(hook(manifest("v1", "ServiceAccount", "migrate", namespace), "pre-install"))

    found = report(lab, "status", "-n", namespace)

    assert found["exit"] == 1
    assert [kind_and_name(one["object"]) for one in found["leftovers"]] == [
        "Lease/leader",
        "ServiceAccount/migrate",
    ]
    for leftover in found["leftovers"]:
        verdicts.paste(lab, leftover["command"])
    assert report(lab, "status", "-n", namespace)["exit"] == 0


def test_a_login_in_netrc_is_not_for_the_cluster(lab, tmp_path):
    (tmp_path / ".netrc").write_text("default login someone password elsewhere\n")
    (tmp_path / ".netrc").chmod(0o600)

    result = invoke("status", "-n", "default", "--kubeconfig", lab.kubeconfig, env={"HOME": str(tmp_path)})

    assert result.exit_code == 0, result.output
