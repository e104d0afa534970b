"""What is irreplaceable goes only once that is confirmed, whichever way its delete comes."""

from rich.text import Text

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.objects import annotate, live, secret, wait_until_gone
from lab.scenarios.operators.any_operator import EARLY_DEFINITION
from lab.scenarios.protection import (
    CONFIRM,
    bound_claim,
    claim_manifest,
    is_intact,
    protect,
    volume_of,
    wait_until_bound,
)
from lab.standins.metadata import manifest
from lab.wait import wait_for
from tests.support.cli import kind_and_name, pruneguard, report, target

DATABASE = "early.example.com/v1/Earlybird"
CLUSTERS = manifest("apiextensions.k8s.io/v1/CustomResourceDefinition", "clusters.cluster.x-k8s.io")


def says(lab, obj, words):
    """The first answer to a dry run that has these words."""
    return wait_for(
        lambda: words in (one := verdicts.ask(lab, obj)).text and one, f"{words!r} on {address(obj)}"
    )


def test_a_loss_is_named_and_is_refused_where_it_is_protected(lab, guard, home, tenant):
    protect(lab, home, None)
    applied = claim_manifest(lab, "applied", tenant, "100Gi")
    kustomization = gitops.deploy(lab, [applied])
    wait_until_bound(lab, applied)
    database = lab.api.create(manifest(DATABASE, "db", tenant))
    owned = bound_claim(lab, "owned", tenant, owner=database)
    retained = bound_claim(lab, "retained", tenant, policy="Retain")
    cluster = WorkloadCluster(lab, tenant).create()
    destroys = {
        "PersistentVolumeClaim/applied": (applied, kustomization),
        "PersistentVolumeClaim/owned": (database, EARLY_DEFINITION),
        "Cluster/prod": (cluster.cluster, CLUSTERS),
    }

    warning = f"this takes PersistentVolumeClaim {tenant}/applied (100Gi): the data on its volume."
    lost, kept, _ = says(lab, kustomization, "this takes").warnings
    assert (lost, kept.startswith("pruneguard keeps 1 volume of those until ")) == (warning, True)
    planned = [kind_and_name(one["object"]) for one in report(lab, "plan", *target(home))["loses"]]
    assert sorted(planned) == sorted(destroys)

    protect(lab, home)

    for lost, roots in destroys.items():
        for root in roots:
            assert lost.replace("/", f" {tenant}/") in says(lab, root, "protected").denial
    assert "1 Cluster and 2 PersistentVolumeClaims (110Gi)" in verdicts.ask(lab, home).denial
    assert "the data on it" in verdicts.ask(lab, volume_of(owned)).denial
    assert verdicts.ask(lab, retained).verdict == "allow"
    protect(lab, owned, "false")
    verdicts.wait_for_verdict(lab, database, "allow")
    protect(lab, keys := lab.api.create(secret("keys", tenant)))
    assert f"Secret {tenant}/keys" in verdicts.ask(lab, keys).denial


def test_an_owners_annotation_lets_the_garbage_collector_follow_once_the_owner_has_gone(lab, guard, tenant):
    database = lab.api.create(manifest(DATABASE, "db", tenant))
    data = bound_claim(lab, "data", tenant, owner=database)
    verdicts.wait_for_verdict(lab, database, "deny")
    annotate(lab, database, CONFIRM, "<reason>")
    assert "Write your own reason there" in verdicts.delete(lab, database).denial

    annotate(lab, database, CONFIRM, "it has moved")
    assert verdicts.delete(lab, database).verdict == "allow"

    wait_until_gone(lab, data)
    message = verdicts.wait_for_event(lab, database, "DeleteConfirmed")["message"]
    assert message.endswith(f"which destroys PersistentVolumeClaim {tenant}/data (10Gi): it has moved")


def test_the_commands_that_a_denial_and_confirm_suggest_work_when_pasted(lab, guard, tenant):
    data = bound_claim(lab, "data", tenant)
    (command,) = verdicts.delete(lab, data).commands
    for flags, status in (([], 2), (["--reason", "x"], 2), (["--reason", "<reason>", "--yes"], 2)):
        assert pruneguard(lab, "confirm", *target(data), *flags).exit_code == status
    assert CONFIRM not in live(lab, data)["metadata"]["annotations"]

    said = verdicts.paste(lab, command, typed="y\nit's been copied\n")

    assert f"PersistentVolumeClaim {tenant}/data (10Gi): the data on its volume" in said
    assert live(lab, data)["metadata"]["annotations"][CONFIRM] == "it's been copied"
    assert is_intact(lab, data)
    (delete,) = verdicts.commands_in(Text.from_ansi(said.replace("\r", "")).plain)
    verdicts.paste(lab, delete)
    wait_until_gone(lab, data)


def test_teardown_deletes_nothing_until_the_loss_is_confirmed_and_then_keeps_the_safe_order(
    lab, guard, home, tenant
):
    cluster = WorkloadCluster(lab, tenant).create()
    before = live(lab, cluster.cluster)

    refused = pruneguard(lab, "teardown", *target(home), "--yes")

    assert refused.exit_code == 1
    assert refused.stdout.startswith(f"Deleting Namespace {tenant} destroys 1 Cluster for good")
    assert is_intact(lab, before)

    annotate(lab, home, CONFIRM, "the tenant has left")
    assert "would strand Cluster" in verdicts.ask(lab, home).denial
    assert pruneguard(lab, "teardown", *target(home), "--yes").exit_code == 0
    assert cluster.in_cloud() == []
