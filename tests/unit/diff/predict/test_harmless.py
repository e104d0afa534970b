"""`lint`, `diff` and `scan` agree with the webhook on whether a dependent may go with its provider."""

import pytest

from tests.support.linting import findings_on
from tests.support.repositories import flux, obj, programs
from webhook.diagnosis.scan.report import scan
from webhook.diagnosis.symptoms import Symptoms
from webhook.diff.predict.manifests import graph_of
from webhook.diff.render.model import OWN
from webhook.graph.refs import KUSTOMIZATION, Ref
from webhook.needs.view import View
from webhook.planning.preview import preview
from webhook.profiles.catalog import Catalog

APP = Ref(KUSTOMIZATION, "flux-system", "app")
BACKEND = {"service": {"namespace": "shop", "name": "hook"}}
SERVICE, NAMESPACE = obj("Service", "hook", "shop"), obj("Namespace", "shop")
REGISTRATION = obj(
    "ValidatingWebhookConfiguration",
    "hook",
    api_version="admissionregistration.k8s.io/v1",
    webhooks=[{"name": "a.example.com", "clientConfig": BACKEND, "rules": [{}]}],
)
CONVERTED = obj(
    "CustomResourceDefinition",
    "widgets.example.com",
    api_version="apiextensions.k8s.io/v1",
    spec={
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "storage": True}, {"name": "v2", "served": True}],
        "conversion": {"strategy": "Webhook", "webhook": {"clientConfig": BACKEND}},
    },
)
WIDGET = obj("Widget", "blue", "shop", "example.com/v1")


@pytest.mark.parametrize(
    ("going", "is_harmful"),
    [
        pytest.param([REGISTRATION, SERVICE, NAMESPACE], False, id="a webhook goes with its backend"),
        pytest.param([WIDGET, SERVICE], False, id="a converted object goes with its converter"),
        pytest.param([WIDGET, SERVICE, NAMESPACE], True, id="a Namespace takes both of those"),
    ],
)
def test_each_command_gives_the_webhooks_answer(repo, monkeypatch, going, is_harmful):
    for name, value in programs().items():
        monkeypatch.setenv(name, value)
    side = repo.render({"cluster/all.yaml": [CONVERTED, flux("app")], "app/all.yaml": going})
    view = View(graph_of(side, OWN, Catalog()), Catalog(), now=0, enforce_all=True)
    repo.write({"cluster/all.yaml": CONVERTED})

    answers = {
        "webhook": preview(view, view.get(APP)).refuses,
        "lint": any(one.rule.startswith("uninstall-") for one in findings_on(CONVERTED, *going)),
        "diff": bool(repo.report()["breaks"]),
        "scan": any(risk.strands for risk in scan(view, Symptoms()).risks if risk.root == APP),
    }

    assert answers == dict.fromkeys(answers, is_harmful)
