"""The audit log outlasts Events and restarts, and is published as PolicyReports."""

import json

from lab import verdicts
from lab.api import address
from lab.lab import MODE_LABEL
from lab.scenarios.helm.chartparts import crd
from lab.scenarios.objects import annotate, secret
from lab.traffic import held_secret
from lab.wait import wait_for
from tests.support.cli import pruneguard

GROUP = "wgpolicyk8s.io"
CRDS = [crd("PolicyReport", GROUP, "v1alpha2"), crd("ClusterPolicyReport", GROUP, "v1alpha2", "Cluster")]


def set_mode(lab, namespace, mode):
    lab.api.patch("Namespace", namespace, None, {"metadata": {"labels": {MODE_LABEL: mode}}})


def policy_report(lab, namespace):
    return lab.api.get(f"PolicyReport.{GROUP}", "pruneguard", namespace)


def counts_in(report):
    return {one["rule"]: int(one["properties"]["count"]) for one in report["results"]}


def delete_log(lab, *outcomes):
    for record in lab.api.list("ConfigMap", "pruneguard-system", labels="pruneguard.io/record=audit"):
        if json.loads(record["data"]["record"])["outcome"] in outcomes:
            lab.api.delete(*address(record))


def test_status_and_a_policy_report_show_each_outcome_after_a_restart_with_no_events(lab, guard):
    with held_secret(lab) as held:
        name, namespace = address(held)[1:]
        verdicts.wait_for_verdict(lab, held, "deny")
        for _ in range(3):
            verdicts.delete(lab, held)
        set_mode(lab, namespace, "audit")
        verdicts.wait_for_verdict(lab, held, "warn")
        verdicts.delete(lab, held)
        set_mode(lab, namespace, "enforce")
        verdicts.wait_for_verdict(lab, lab.api.create(secret(name, namespace)), "deny")
        annotate(lab, held, "pruneguard.io/allow-delete", "the cluster is dead")
        verdicts.delete(lab, held)
        guard.stop()
        for event in lab.api.list("Event", namespace):
            lab.api.delete(*address(event))
        guard.start()

        status = pruneguard(lab, "status", "-n", namespace, "-o", "json")
        assert status.exit_code == 0
        entries = {one["outcome"]: one for one in json.loads(status.stdout)["audit"]["entries"]}
        counts = {outcome: one["count"] for outcome, one in entries.items()}
        assert counts == {"would-refuse": 1, "denied": 3, "overridden": 1}
        assert {one["object"]["name"] for one in entries.values()} == {name}
        assert "the cluster is dead" in entries["overridden"]["message"]
        text = pruneguard(lab, "status", "-n", namespace).stdout
        assert f"Denied in the last 30 days:\n  Secret {namespace}/{name} by admin, 3 times" in text

        lab.install_crds(CRDS)
        try:
            report = wait_for(lambda: policy_report(lab, namespace), "a report")
            assert counts_in(report) == counts
            (owner,) = report["metadata"]["ownerReferences"]
            assert owner["uid"] == lab.api.require(owner["kind"], owner["name"])["metadata"]["uid"]

            delete_log(lab, "denied")
            wait_for(lambda: "denied" not in counts_in(policy_report(lab, namespace)), "the report to change")
            delete_log(lab, "would-refuse", "overridden")
            wait_for(lambda: not policy_report(lab, namespace), "the empty report to go")
        finally:
            for definition in CRDS:
                lab.api.delete(*address(definition))
