"""What a finalizer's clean-up refers to outlasts it: by a profile, or by the names of the spec's fields."""

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios.helm.chartparts import manifest
from lab.scenarios.objects import exists, live, wait_until_gone
from lab.scenarios.operators.applied_operator import set_mode, slow_down
from lab.scenarios.operators.finalizer_references import finalizer_references
from lab.standins.metadata import condition, is_deleting
from lab.wait import wait_for
from tests.support.cli import report, start, target


@pytest.fixture(scope="module")
def references(lab):
    with finalizer_references(lab) as scenario:
        yield scenario


def namespace_of(obj):
    return manifest("v1", "Namespace", obj["metadata"]["namespace"])


def enforced_afterwards(lab, create):
    """A scenario that was there before its namespace got the label."""
    objects = create(lab.namespace("tenant"))
    set_mode(lab, objects[0]["metadata"]["namespace"], "enforce")
    return objects


@pytest.mark.twin
def test_unguarded_a_namespace_loses_what_a_finalizer_needs_and_sticks(lab, references):
    creators = (references.bucket, references.ledger, references.terraform)
    scenarios = [create(lab.namespace("tenant")) for create in creators]
    for dependent, *_ in scenarios:
        slow_down(lab, dependent, True)
        lab.api.delete(*address(namespace_of(dependent)))

    for dependent, *providers in scenarios:
        wait_until_gone(lab, *providers)
        slow_down(lab, dependent, False)

    def sticks(dependent):
        return condition(live(lab, namespace_of(dependent)), "NamespaceFinalizersRemaining").get("status")

    wait_for(lambda: all(sticks(dependent) == "True" for dependent, *_ in scenarios), "each to stick")
    assert all(is_deleting(live(lab, dependent)) for dependent, *_ in scenarios)


def goes_cleanly(lab, dependent, *providers):
    slow_down(lab, dependent, True)
    assert not verdicts.delete(lab, namespace_of(dependent)).denial

    verdicts.wait_for_event(lab, providers[0], "DeleteDenied")
    assert all(exists(lab, provider) for provider in providers)
    slow_down(lab, dependent, False)
    wait_until_gone(lab, namespace_of(dependent))


@pytest.mark.overlap("references")
def test_a_namespace_keeps_what_a_profile_names_until_the_resource_has_gone(lab, guard, references):
    bucket, credentials, *others = references.bucket(lab.namespace("tenant", "enforce"))
    assert "would strand Bucket" in verdicts.wait_for_verdict(lab, credentials, "deny").denial

    goes_cleanly(lab, bucket, credentials, *others)


@pytest.mark.overlap("references")
def test_a_namespace_keeps_what_a_field_names_until_the_resource_has_gone(lab, guard, references):
    ledger, credentials, config = enforced_afterwards(lab, references.ledger)
    assert "only a guess" in verdicts.wait_for_verdict(lab, credentials, "warn").text

    goes_cleanly(lab, ledger, credentials, config)


@pytest.mark.overlap("references")
def test_a_namespace_in_which_a_finalizer_starts_a_pod_is_refused_and_torn_down(lab, guard, references):
    namespace = namespace_of(enforced_afterwards(lab, references.terraform)[0])
    assert "runner Pod" in verdicts.wait_for_verdict(lab, namespace, "deny").text

    teardown = start(lab, "teardown", *target(namespace), "--yes").wait(90)

    assert (teardown.returncode, exists(lab, namespace)) == (0, False), teardown.stderr


@pytest.mark.overlap("references")
def test_an_ingress_class_is_refused_before_its_ingress_which_sticks_without_it(lab, guard, references):
    stranded, lost_class = references.ingress(lab.namespace("tenant"))
    lab.api.delete(*address(lost_class))
    lab.api.delete(*address(stranded))

    ingress, ingress_class = enforced_afterwards(lab, references.ingress)

    verdicts.paste(lab, *verdicts.wait_for_verdict(lab, ingress_class, "deny").commands)

    assert not exists(lab, ingress)
    assert verdicts.delete(lab, ingress_class).verdict == "allow"
    cause = report(lab, "why", *target(stranded))["causes"][0]
    assert (cause["code"], lost_class["metadata"]["name"] in cause["message"]) == ("provider-missing", True)
