"""The server starts on a cluster with no Cluster API and no Flux, and follows CRDs as they come and go."""

import pytest

from lab import verdicts
from lab.api import ApiError, address
from lab.bench.loading import just, load
from lab.guard import Guard
from lab.lab import Lab
from lab.reviews import review_of
from lab.scenarios.helm.chartparts import crd
from lab.scenarios.objects import secret, wait_until_gone
from lab.standins.clusterapi.state import CLUSTER_LABEL, GROUP
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for
from webhook.graph.names import ALLOW_DELETE


@pytest.fixture(scope="module")
def lab():
    """Not the shared one, which has every CRD, and whose objects come and go."""
    with Lab() as lab:
        yield lab


def definitions(version):
    return [crd(kind, GROUP, version) for kind in ("Cluster", "Machine")]


def is_served(lab, version):
    """Discovery can name a new version before requests for it are answered."""
    try:
        return all(
            lab.api.request("GET", f"/apis/{GROUP}/{version}/{kind}") for kind in ("clusters", "machines")
        )
    except ApiError:
        return False


def add_cluster(lab, version, name, namespace):
    """Returns the Cluster, and a Secret that it needs."""
    wait_for(lambda: is_served(lab, version), f"{version} to be served")
    machine = manifest(f"{GROUP}/{version}/Machine", name, namespace)
    lab.api.create(marked(machine, "labels", {CLUSTER_LABEL: name}))
    cluster = lab.api.create(manifest(f"{GROUP}/{version}/Cluster", name, namespace))
    return cluster, lab.api.create(secret(f"{name}-ca", namespace))


def test_a_kind_with_more_objects_than_one_page_is_indexed_whole(lab):
    # Several pages, and more than all that a new cluster holds.
    count = load(lab, (just(manifest("v1/ConfigMap", f"one-{n}", "default")) for n in range(600)))

    with Guard(lab) as guard:
        assert guard.metric("pruneguard_indexed_objects") >= count


def test_cluster_api_is_guarded_from_when_it_is_installed_until_it_is_removed(lab):
    with Guard(lab) as guard:
        namespace = lab.namespace("tenant", "enforce")
        assert verdicts.ask(lab, manifest("v1/Namespace", namespace)).verdict == "allow"
        assert guard.metric("pruneguard_unread_kinds") == 0
        assert {line["level"] for line in guard.logs()} == {"info"}

        lab.install_crds(definitions("v1beta1"))
        cluster, needed = add_cluster(lab, "v1beta1", "first", namespace)
        verdicts.wait_for_verdict(lab, needed, "deny")

        upgraded = definitions("v1beta2")
        for definition in upgraded:
            versions = definition["spec"]["versions"]
            versions.append(versions[0] | {"name": "v1beta1", "served": False, "storage": False})
        lab.install_crds(upgraded)
        _, needed_later = add_cluster(lab, "v1beta2", "second", namespace)
        verdicts.wait_for_verdict(lab, needed_later, "deny")
        verdicts.wait_for_verdict(lab, needed, "deny")

        def is_unknown():
            response = guard.post("/delete", review_of("DELETE", old=cluster, dryRun=True)).json()["response"]
            return "does not know this kind" in " ".join(response.get("warnings", ()))

        assert not is_unknown()
        for definition in upgraded:
            lab.api.patch(*address(definition), {"metadata": {"annotations": {ALLOW_DELETE: "removing it"}}})
        for definition in upgraded:
            lab.api.delete(*address(definition))
        wait_until_gone(lab, *upgraded)
        wait_for(is_unknown, "pruneguard to forget the kind")
        assert verdicts.ask(lab, needed).verdict == "allow"
        wait_for(lambda: guard.metric("pruneguard_unread_kinds") == 0, "no kind to count as unread")

        lab.install_crds(definitions("v1beta2"))
        lab.api.delete(*address(needed))
        _, needed = add_cluster(lab, "v1beta2", "first", namespace)
        verdicts.wait_for_verdict(lab, needed, "deny")
        assert guard.get("/readyz").status == 200
