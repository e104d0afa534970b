"""A cluster-scoped resource stays guarded when it loses what tied it to a namespace."""

import pytest

from lab import verdicts
from lab.api import ApiError, address
from lab.lab import unique
from lab.scenarios.helm import chartparts
from lab.scenarios.objects import force_delete
from lab.scenarios.protection import protect
from lab.standins.metadata import manifest, marked, owner_reference
from lab.wait import wait_for
from tests.support.cli import report, target

CLAIM_NAMESPACE = "crossplane.io/claim-namespace"


@pytest.fixture
def group():
    return f"{unique('cloud')}.example.com"


def define(lab, kind, group, category, scope="Cluster"):
    definition = chartparts.crd(kind, group, scope=scope)
    definition["spec"]["names"]["categories"] = [category]
    lab.install_crds([definition])
    return definition


def controller_of(lab, group, namespace):
    """A Deployment whose account has every right to the API group."""
    name = unique("operator")
    for obj in chartparts.account(name, namespace, chartparts.rule(group, "*", "*"), cluster_wide=True):
        lab.api.create(obj)
    return lab.api.create(chartparts.deployment(name, namespace, chartparts.pod_spec(name)))


def test_crossplane_is_refused_a_resource_that_its_composition_has_dropped(lab, guard, home, tenant, group):
    """As Crossplane does, the composite's controller removes the labels and then deletes the resource."""
    define(lab, "Store", group, "claim", "Namespaced")
    define(lab, "XStore", group, "composite")
    buckets = define(lab, "Bucket", group, "managed")
    composite = lab.api.create(manifest(f"{group}/v1/XStore", "logs"))
    reference = {"apiVersion": f"{group}/v1", "kind": "XStore", "name": "logs"}
    claim = lab.api.create(manifest(f"{group}/v1/Store", "logs", tenant, spec={"resourceRef": reference}))
    bucket = manifest(f"{group}/v1/Bucket", "logs", spec={"forProvider": {}})
    bucket["metadata"]["ownerReferences"] = [owner_reference(composite)]
    lab.api.create(marked(bucket, "labels", {CLAIM_NAMESPACE: tenant}))
    crossplane = lab.api.with_token(lab.token(tenant, controller_of(lab, group, tenant)["metadata"]["name"]))
    verdicts.wait_for_verdict(lab, claim, "deny")

    lab.api.patch(*address(bucket), {"metadata": {"labels": {CLAIM_NAMESPACE: None}}})

    with pytest.raises(ApiError, match="the external resource"):
        crossplane.delete(*address(bucket))
    assert report(lab, "plan", *target(buckets))["verdict"] == "deny"
    protect(lab, home, None)
    verdicts.wait_for_verdict(lab, bucket, "warn")
    assert crossplane.delete(*address(bucket))


def test_its_crd_is_refused_once_its_operator_has_been_deleted(lab, guard, group):
    definition = define(lab, "Region", group, "all")
    operator = controller_of(lab, group, lab.namespace("ops", "enforce"))
    region = manifest(f"{group}/v1/Region", "north")
    region["metadata"]["finalizers"] = [f"{group}/cleanup"]
    lab.api.create(region)
    verdicts.wait_for_verdict(lab, operator, "warn")

    lab.api.delete(*address(operator))

    wait_for(lambda: "would hang" in verdicts.ask(lab, definition).denial, "the CRD to be refused")
    force_delete(lab, region)
    verdicts.wait_for_verdict(lab, definition, "allow")
