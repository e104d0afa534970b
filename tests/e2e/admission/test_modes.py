"""A need is judged in its dependent's mode: enforce, audit or off."""

import uuid
from urllib.parse import urlsplit

import pytest

from lab import verdicts
from lab.lab import MODE_LABEL
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.objects import exists, live


@pytest.fixture
def cluster(lab):
    return WorkloadCluster(lab, lab.namespace("tenant", "enforce")).create()


def set_mode(lab, namespace, *, label=None, annotation=None):
    metadata = {"labels": {MODE_LABEL: label}, "annotations": {MODE_LABEL: annotation}}
    lab.api.patch("Namespace", namespace, None, {"metadata": metadata})


def unwrapped(text):
    return "".join(text.split())


def review(lab, guard, secret):
    """The server's whole response to a delete. The API server passes on only parts of it."""
    webhooks = lab.api.require("ValidatingWebhookConfiguration", "pruneguard")["webhooks"]
    url = next(hook["clientConfig"]["url"] for hook in webhooks if hook["name"] == "delete.pruneguard.io")
    request = {
        "uid": str(uuid.uuid4()),
        "kind": {"group": "", "version": "v1", "kind": "Secret"},
        "resource": {"group": "", "version": "v1", "resource": "secrets"},
        "operation": "DELETE",
        "userInfo": {"username": "admin"},
        "oldObject": live(lab, secret),
        "dryRun": True,
        **secret["metadata"],
    }
    body = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    return guard.post(urlsplit(url).path, body).json()["response"]


def test_a_change_of_mode_takes_effect_for_providers_near_and_far(lab, guard, cluster):
    steps = [
        ({"label": "enforce"}, "deny"),
        ({"label": "audit"}, "warn"),
        ({"label": "off"}, "allow"),
        ({"annotation": "enforce"}, "deny"),
        ({"label": "off", "annotation": "enforce"}, "allow"),
        ({"annotation": "audit"}, "warn"),
        ({}, "allow"),
    ]
    for marks, verdict in steps:
        set_mode(lab, cluster.namespace, **marks)
        for provider in (cluster.certificates[0], *cluster.credentials):
            verdicts.wait_for_verdict(lab, provider, verdict)


def test_audit_mode_reports_what_enforce_mode_would_have_said(lab, guard, cluster):
    certificate = cluster.certificates[0]
    denial = verdicts.wait_for_verdict(lab, certificate, "deny").denial
    set_mode(lab, cluster.namespace, label="audit")
    verdicts.wait_for_verdict(lab, certificate, "warn")
    response = review(lab, guard, certificate)
    audited = guard.metric("pruneguard_reviews_total", verdict="audit")

    answer = verdicts.delete(lab, certificate)

    assert not exists(lab, certificate)
    assert unwrapped(denial) in unwrapped(answer.text)
    assert max(map(len, answer.warnings)) <= 120
    assert unwrapped(denial) in unwrapped(response["auditAnnotations"]["would-deny"])
    assert "would strand" in verdicts.wait_for_event(lab, certificate, "DeleteWouldBeDenied")["message"]
    assert guard.metric("pruneguard_reviews_total", verdict="audit") > audited
