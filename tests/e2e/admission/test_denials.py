"""A denial says what is at stake and what to do, wherever people look for it."""

import json
import re

import pytest

from lab import verdicts
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.objects import annotate
from lab.standins.metadata import manifest
from lab.wait import wait_for


@pytest.fixture(scope="module")
def shared_incident(lab):
    return cluster_prune(lab, "enforce")


@pytest.fixture
def incident(lab, guard, shared_incident):
    annotate(lab, shared_incident.root, "pruneguard.io/teardown", None)
    verdicts.wait_for_verdict(lab, shared_incident.cluster.certificates[0], "deny")
    return shared_incident


def test_it_names_the_blocker_the_chain_and_the_ways_out(lab, incident):
    name = incident.root["metadata"]["name"]

    answer = verdicts.ask(lab, incident.root)

    assert answer.denial.splitlines()[0] == (
        f"deleting Kustomization flux-system/{name} would strand Cluster org-{name}/prod "
        "(3 Machines, 1 MachinePool)."
    )
    assert f"Organization {name} > Namespace org-{name} > Secret prod-kubeconfig" in answer.text
    assert "from Git" in answer.text
    assert 'pruneguard.io/allow-delete="<reason>"' in answer.text
    assert not [command for command in answer.commands if re.search(r"\sdelete\s", command)]


def test_it_is_said_once_and_is_also_an_event_a_log_line_and_a_metric(lab, guard, incident):
    name = incident.root["metadata"]["name"]
    denials = guard.metric("pruneguard_reviews_total", verdict="deny")
    logged = len(guard.logs())

    answer = verdicts.delete(lab, incident.root)

    headline = answer.denial.splitlines()[0]
    assert answer.warnings == ()
    event = verdicts.wait_for_event(lab, incident.root, "DeleteDenied")
    assert (event["type"], event["metadata"]["namespace"]) == ("Warning", "flux-system")
    assert headline in event["message"]
    line = wait_for(
        lambda: [e for e in guard.logs()[logged:] if e.get("event") == "verdict" and name in json.dumps(e)],
        "the verdict to be logged",
    )[0]
    assert "deny" in line.values()
    assert guard.metric("pruneguard_reviews_total", verdict="deny") > denials


def test_the_command_for_an_ordered_teardown_works_when_pasted(lab, incident):
    (command,) = verdicts.ask(lab, incident.root).commands

    verdicts.paste(lab, command)

    assert not verdicts.ask(lab, incident.root).denial


def test_the_command_to_delete_a_cluster_that_is_not_in_git_works_when_pasted(lab, guard):
    cluster = WorkloadCluster(lab, lab.namespace("tenant", "enforce")).create()
    namespace = manifest("v1/Namespace", cluster.namespace)
    answer = verdicts.wait_for_verdict(lab, namespace, "deny")
    assert "Git" not in answer.text

    for command in answer.commands:
        verdicts.paste(lab, command)

    cluster.wait_until_gone()
    assert cluster.in_cloud() == []
    assert verdicts.ask(lab, namespace).verdict == "allow"
