"""Operators that pruneguard has never seen add a finalizer are held all the same."""

import json

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios import records
from lab.scenarios.helm.chartparts import manifest
from lab.scenarios.helm.release import Release, names
from lab.scenarios.objects import exists, live, wait_until_gone
from lab.scenarios.operators.applied_operator import applied_operator, set_mode, slow_down
from lab.wait import wait_for
from tests.support.cli import report, target


def namespace(name):
    return manifest("v1", "Namespace", name)


def stop(lab, workload):
    """Delete a controller, and wait until its Pod has gone."""
    lab.api.delete(*address(workload))
    selector = f"app={workload['metadata']['name']}"
    wait_for(lambda: not lab.api.list("Pod", labels=selector), "the controller to stop")


@pytest.mark.overlap
def test_an_object_that_is_born_with_its_finalizer_holds_its_controller(lab, guard, keep):
    acme = keep(applied_operator(lab))
    home, tenant = lab.namespace("ops"), lab.namespace("tenant", "enforce")
    acme.create(*acme.controller(home))
    widget = acme.widget(tenant)
    widget["metadata"]["finalizers"] = [acme.finalizer]
    acme.create(widget)

    answer = verdicts.wait_for_verdict(lab, namespace(home), "deny")

    assert widget["metadata"]["name"] in answer.denial
    assert records.observed(lab, f"{acme.kind}.{acme.group}") == {}
    plan = report(lab, "plan", f"ns/{home}")
    assert (plan["verdict"], plan["breaks"][0]["allowedBecause"]) == ("deny", None)


@pytest.mark.overlap
def test_an_operator_in_kube_system_is_held_by_a_rule_for_its_objects_alone(lab, guard, keep):
    acme = keep(applied_operator(lab))
    tenant, parts = lab.namespace("tenant", "enforce"), acme.controller("kube-system")
    release = Release(lab, 4, unique("widgets"), "kube-system", parts)
    release.install()
    widget = acme.finalized(tenant)
    verdicts.wait_for_verdict(lab, parts[-1], "warn")

    refused = release.uninstall(check=False)

    assert refused.returncode == 1
    assert widget["metadata"]["name"] in refused.stderr
    assert names(release.remaining()) == names(parts)

    def system_webhooks():
        webhooks = lab.api.require("ValidatingWebhookConfiguration", "pruneguard")["webhooks"]
        return [one for one in webhooks if one["name"] == "system.delete.pruneguard.io"]

    [webhook] = system_webhooks()
    assert webhook["failurePolicy"] == "Ignore"
    assert [rule["resources"] for rule in webhook["rules"]] == [["serviceaccounts"], ["deployments"]]
    verdicts.paste(lab, next(one for one in verdicts.commands_in(refused.stderr) if "delete widget" in one))
    release.uninstall()
    assert release.remaining() == []
    wait_for(lambda: not system_webhooks(), "kube-system to be left alone again")


@pytest.mark.overlap
def test_an_instance_that_watches_another_namespace_does_not_stand_in(lab, guard, keep):
    acme = keep(applied_operator(lab))
    homes = [lab.namespace("team") for _ in range(2)]
    mine, other = (acme.create(*acme.controller(home, WATCH_NAMESPACE=home))[-1] for home in homes)
    widgets = [acme.finalized(home) for home in homes]
    set_mode(lab, homes[0], "enforce")

    answer = verdicts.wait_for_verdict(lab, namespace(homes[0]), "deny")

    assert [one["metadata"]["name"] in answer.denial for one in widgets] == [True, False]
    stop(lab, mine)
    lab.api.delete(*address(widgets[0]))
    [cause] = report(lab, "why", *target(widgets[0]))["causes"]
    assert cause["code"] == "controller-missing"
    assert f"{other['metadata']['name']} watches only {homes[1]}" in cause["message"]


@pytest.mark.overlap
def test_deleting_an_installs_manifests_keeps_the_controller_until_its_objects_have_gone(lab, guard, keep):
    acme = keep(applied_operator(lab))
    home = lab.namespace("ops")
    parts = acme.create(*acme.controller(home))
    widget = acme.finalized(home)
    set_mode(lab, home, "enforce")
    verdicts.wait_for_verdict(lab, parts[-1], "warn")
    everything = "\n".join(map(json.dumps, [namespace(home), acme.definition, *parts]))
    slow_down(lab, widget, True)

    refused = lab.kubectl("delete", "--wait=false", "-f-", input=everything, check=False)

    assert refused.stderr.count("denied the request") == 1 + len(parts)
    assert all(exists(lab, part) for part in parts)
    slow_down(lab, widget, False)
    wait_until_gone(lab, acme.definition)
    lab.kubectl("delete", "--wait=false", "--ignore-not-found", "-f-", input=everything)
    assert not any(exists(lab, part) for part in parts)


@pytest.mark.overlap
def test_a_crd_is_refused_once_its_controller_has_gone_and_hangs_without_the_guard(lab, guard, keep):
    acme = keep(applied_operator(lab))
    home, tenant = lab.namespace("ops"), lab.namespace("tenant")
    workload = acme.create(*acme.controller(home))[-1]
    widget = acme.finalized(tenant)
    set_mode(lab, tenant, "enforce")
    assert verdicts.ask(lab, acme.definition).verdict == "allow"
    stop(lab, workload)

    answer = verdicts.delete(lab, acme.definition)

    assert "install the controller again" in answer.text
    set_mode(lab, tenant, "off")
    lab.api.delete(*address(acme.definition))
    wait_for(lambda: "deletionTimestamp" in live(lab, widget)["metadata"], "the Widget to hang")
    [removal] = answer.commands
    verdicts.paste(lab, removal)
    assert not exists(lab, widget)
