import pytest

from lab.scenarios.helm.chartparts import (
    account,
    annotated,
    crd,
    deployment,
    hook,
    job,
    manifest,
    pod_spec,
    rule,
)
from tests.support.linting import findings_on
from webhook.profiles.catalog import Catalog
from webhook.profiles.loading import parse_profiles

ARGO_FINALIZER = "resources-finalizer.argocd.argoproj.io"
KEEP = {"helm.sh/resource-policy": "keep"}
CSVS = rule("operators.coreos.com", "clusterserviceversions", "update", "delete")
OLM = [deployment("olm-operator", "olm", pod_spec("olm")), *account("olm", "olm", CSVS, cluster_wide=True)]
SUBSCRIPTION = manifest("operators.coreos.com/v1alpha1", "Subscription", "db", "operators")
CLUSTER = manifest("cluster.x-k8s.io/v1beta2", "Cluster", "prod", "org-acme")
WIDGET = manifest("example.com/v1", "Widget", "one", "shop")
SERVICE = manifest("v1", "Service", "web", "shop", spec={"selector": {"app": "web"}})
WEB = [SERVICE, deployment("web", "shop", pod_spec())]
BACKEND = {"service": {"name": "web", "namespace": "shop"}}
WEBHOOK = manifest(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "web",
    webhooks=[{"clientConfig": BACKEND, "rules": [{"resources": ["pods"]}]}],
)
PROJECT = manifest("argoproj.io/v1alpha1", "AppProject", "team", "argocd")


def namespace(name):
    return manifest("v1", "Namespace", name)


def finalized(body, finalizer="example.com/cleanup"):
    return body | {"metadata": body["metadata"] | {"finalizers": [finalizer]}}


def cleaner(event, *rules):
    runner = hook(job("clean", "shop", pod_spec("clean")), event)
    return [runner, *account("clean", "shop", *rules, cluster_wide=True)]


def operator(*resources, group="example.com"):
    rules = [rule(group, resource, "update") for resource in resources]
    return [deployment("op", "shop", pod_spec("op")), *account("op", "shop", *rules, cluster_wide=True)]


def converted():
    definition = crd("Widget", "example.com")
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": {"clientConfig": BACKEND}}
    return definition


APPLICATION = finalized(
    manifest("argoproj.io/v1alpha1", "Application", "web", "argocd", spec={"project": "team"}),
    "resources-finalizer.argocd.argoproj.io",
)


def found(bodies, catalog=None):
    findings = findings_on(*bodies, catalog=catalog)
    return [f"{one.severity} {one.rule} {one.ref}" for one in findings if one.rule.startswith("uninstall-")]


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        pytest.param(
            [*OLM, SUBSCRIPTION, namespace("olm"), namespace("operators")],
            "error uninstall-order Deployment olm/olm-operator",
            id="a controller goes with what it finalizes, and is reported once",
        ),
        pytest.param(
            [*OLM, SUBSCRIPTION],
            "error uninstall-strands Deployment olm/olm-operator",
            id="what a controller created outlives it",
        ),
        pytest.param(
            [annotated(OLM[0], KEEP), *(annotated(one, KEEP) for one in OLM[2:]), OLM[1], SUBSCRIPTION],
            "error uninstall-strands ServiceAccount olm/olm",
            id="a kept controller loses its account",
        ),
        pytest.param(
            [*OLM, SUBSCRIPTION, *cleaner("pre-delete", rule("", "pods", "delete"))],
            "error uninstall-strands Deployment olm/olm-operator",
            id="a hook without the right does not help",
        ),
        pytest.param(
            [*OLM, SUBSCRIPTION, *cleaner("post-delete", CSVS)],
            "error uninstall-strands Deployment olm/olm-operator",
            id="a post-delete hook is too late for a finalizer",
        ),
        pytest.param(
            [namespace("org-acme"), CLUSTER],
            "error uninstall-namespace Namespace org-acme",
            id="a Namespace takes a Cluster's Secrets, which are in no manifest",
        ),
        pytest.param(
            [manifest("security.giantswarm.io/v1alpha1", "Organization", "acme"), CLUSTER],
            "error uninstall-namespace Organization shop/acme",
            id="an Organization takes that Namespace",
        ),
        pytest.param(
            [PROJECT, APPLICATION],
            "error uninstall-order AppProject argocd/team",
            id="a referenced object goes",
        ),
        pytest.param(
            [*WEB, annotated(WEBHOOK, KEEP)],
            "error uninstall-strands Service shop/web",
            id="a kept webhook loses its backend",
        ),
        pytest.param(
            [*WEB, hook(WEBHOOK, "post-install")],
            "error uninstall-strands Service shop/web",
            id="a webhook that is a hook stays too",
        ),
        pytest.param(
            [*operator("widgets"), finalized(WIDGET)],
            "error uninstall-order Deployment shop/op",
            id="a finalizer's controller is inferred",
        ),
        pytest.param(
            [*operator("widgets", "widgets/finalizers"), WIDGET],
            "warning uninstall-finalizer-guess Deployment shop/op",
            id="a finalizer is guessed",
        ),
    ],
)
def test_an_uninstall_that_cannot_finish_is_reported(bodies, expected):
    assert found(bodies) == [expected]


@pytest.mark.parametrize(
    "bodies",
    [
        pytest.param(OLM, id="a controller with nothing to finalize"),
        pytest.param([SUBSCRIPTION, namespace("operators")], id="the controller lives elsewhere"),
        pytest.param([*(annotated(one, KEEP) for one in OLM), SUBSCRIPTION], id="the controller is kept"),
        pytest.param([*OLM, SUBSCRIPTION, *cleaner("pre-delete", CSVS)], id="a hook removes it first"),
        pytest.param(
            [*OLM, annotated(SUBSCRIPTION, {"pruneguard.io/allow-delete": "known"})], id="it is allowed"
        ),
        pytest.param([CLUSTER], id="a Cluster alone"),
        pytest.param(
            [annotated(namespace("org-acme"), {"kustomize.toolkit.fluxcd.io/prune": "disabled"}), CLUSTER],
            id="Flux spares the Namespace",
        ),
        pytest.param([*WEB, WEBHOOK, namespace("shop")], id="a webhook goes with its backend"),
        pytest.param([*WEB, converted(), WIDGET], id="a converted object with no finalizer goes at once"),
        pytest.param(
            [
                *WEB,
                hook(WEBHOOK, "post-install"),
                *cleaner("post-delete", rule("admissionregistration.k8s.io", "*", "delete")),
            ],
            id="a hook clears the webhook",
        ),
        pytest.param(
            [PROJECT | {"metadata": PROJECT["metadata"] | {"finalizers": [ARGO_FINALIZER]}}, APPLICATION],
            id="the provider has a finalizer that is known to wait",
        ),
        pytest.param(
            [PROJECT, annotated(APPLICATION, {"argocd.argoproj.io/sync-wave": "1"})],
            id="waves give the order",
        ),
        pytest.param([*operator("widgets"), WIDGET], id="nothing hints at a finalizer"),
        pytest.param(
            operator("clusterroles", "clusterroles/finalizers", group="rbac.authorization.k8s.io"),
            id="an operator does not finalize its chart's own RBAC",
        ),
    ],
)
def test_an_uninstall_that_can_finish_is_not(bodies):
    assert found(bodies) == []


def test_the_message_names_the_cause_of_an_object_that_is_in_no_manifest():
    [finding] = findings_on(*OLM, SUBSCRIPTION)
    assert "ClusterServiceVersion that is created for Subscription operators/db" in finding.message
    assert "operators.coreos.com/csv-cleanup" in finding.message


def test_a_profile_turns_silence_into_an_error():
    profile = b"""
        version: 1
        name: widgets
        controllers: [{name: widgets, finalizers: example.com/cleanup, workload: {name: op}}]
        runTime: [{kind: Widget.example.com, finalizers: example.com/cleanup, unless: {spec.inert: true}}]
    """
    catalog, chart = Catalog(parse_profiles("widgets", profile)), operator("widgets")
    assert found([*chart, WIDGET]) == []
    assert found([*chart, WIDGET], catalog) == ["error uninstall-order Deployment shop/op"]
    assert found([*chart, WIDGET | {"spec": {"inert": True}}], catalog) == []


@pytest.mark.parametrize(
    ("marks", "stays"),
    [
        ({"pruneguard.io/allow-delete": "<reason>"}, False),
        ({"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}, False),
        ({"kustomize.toolkit.fluxcd.io/force": "enabled"}, False),
        ({"kustomize.toolkit.fluxcd.io/prune": "Disabled"}, True),
    ],
    ids=str,
)
def test_only_a_mark_against_pruning_keeps_a_controller(marks, stays):
    workload, *rights = OLM

    objects = {one.ref.kind for one in findings_on(annotated(workload, marks), *rights, SUBSCRIPTION)}

    assert ("Deployment.apps" not in objects) == stays


def test_a_clusters_chart_is_warned_of_the_infrastructure_that_helm_deletes_first():
    network = manifest("infrastructure.cluster.x-k8s.io/v1beta2", "AWSCluster", "prod", "org-acme")
    reference = {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "AWSCluster", "name": "prod"}
    cluster = CLUSTER | {"spec": {"infrastructureRef": reference}}

    assert found([cluster, network]) == ["warning uninstall-finalizer-guess AWSCluster org-acme/prod"]
    assert found([cluster, annotated(network, KEEP)]) == []
