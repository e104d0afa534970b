"""A wrong branch under Flux, and a ResourceSet that loses its resources."""

import contextlib

import pytest

from lab import verdicts
from lab.api import ApiError, address
from lab.flux.operator import flux_operator
from lab.scenarios.fleet import Apps
from lab.scenarios.helm.chartparts import crd
from lab.scenarios.objects import live, wait_until_gone, wait_until_present
from lab.scenarios.protection import PROTECT, is_intact, wait_until_listed
from lab.standins.fluxoperator import RESOURCE_SET
from lab.standins.kustomize import inventory
from lab.standins.metadata import manifest
from lab.wait import wait_for
from tests.e2e.flux.commits import is_live, wait_until_ready
from tests.e2e.flux.fluxes import FLUXES, OPERATORS
from tests.support.cli import report, target
from tests.support.mass_prunes import (
    confirm_as_advised,
    held_by_status,
    wait_until_held,
    wait_until_nothing_is_pending,
    wait_until_sent,
)

CRUNCHY = "postgres-operator.crunchydata.com"
# These are tested on plain data too.
on_real_flux = pytest.mark.parametrize("flux", [one for one in FLUXES if "real" in one.id], indirect=True)


def bootstrapped(lab, repo, apps, is_split):
    """Deploy the apps from a root that also applies its own source. Returns the tree for some of the apps."""

    def tree(names):
        if is_split:
            return {"root": [repo.source, *map(repo.kustomization, names)]} | apps.manifests
        return {"root": [repo.source, *apps.objects(names)]}

    repo.commit(tree(apps.names))
    apps.remember()
    return tree


def wait_until_source_is_guarded(lab, repo):
    configuration = "ValidatingWebhookConfiguration", "pruneguard"
    wait_for(lambda: repo.namespace in str(lab.api.require(*configuration)), "the source to be guarded")


def wrong_branch(repo):
    repo.commit({"root": [manifest("v1/ConfigMap", "experiment", repo.namespace)]}, wait=False)


@pytest.mark.twin
@pytest.mark.parametrize("is_split", [False, True], ids=["one-kustomization", "one-for-each-app"])
def test_unguarded_a_wrong_branch_takes_every_app_its_data_and_the_source(lab, no_guard, repo, is_split):
    apps = Apps(lab, lab.namespace("shop"), 20, with_data=4)
    bootstrapped(lab, repo, apps, is_split)

    wrong_branch(repo)

    apps.wait_until_gone(apps.names)
    wait_until_gone(lab, repo.source)
    assert (len(apps.harmed()), apps.lost_claims()) == (20, 4)


@pytest.mark.parametrize(
    ("flux", "is_split"),
    [
        pytest.param(*one.values, is_split, id=f"{one.id}-{layout}", marks=one.marks)
        for one in FLUXES
        for layout, is_split in (("one-kustomization", False), ("one-for-each-app", True))
        if one.id.startswith("real") or (one.id, is_split) == ("stand-in-1.9", False)
    ],
    indirect=["flux"],
)
def test_a_wrong_branch_waits_across_a_restart_for_a_revert_or_one_confirmation(
    lab, guard, flux, repo, is_split
):
    shop = lab.namespace("shop", "enforce")
    lab.api.patch("Namespace", shop, None, {"metadata": {"labels": {PROTECT: "true"}}})
    count = 20 if flux.real else 13
    apps = Apps(lab, shop, count, with_data=4)
    tree, source = bootstrapped(lab, repo, apps, is_split), live(lab, repo.source)
    wait_until_source_is_guarded(lab, repo)

    wrong_branch(repo)

    message = wait_until_held(lab, repo.root, f"{count} of its {count} workloads and its own source")
    pruned = [*map(repo.kustomization, apps.names)] if is_split else apps.objects()
    wait_until_listed(lab, source, *(live(lab, obj) for obj in pruned))
    guard.stop()
    guard.start()
    [summary] = held_by_status(lab, shop)
    assert [one["message"] for one in report(lab, "why", *target(repo.root))["causes"]] == [summary]
    wait_for(lambda: guard.metric("pruneguard_mass_prunes"), "the metric")
    assert (apps.harmed(), is_intact(lab, source)) == ([], True)

    repo.commit(tree(apps.names))
    wait_until_nothing_is_pending(lab, repo.namespace)
    assert (apps.harmed(), repo.not_ready()) == ([], {})

    repo.commit(tree(apps.names[:-3]), wait=False)
    apps.wait_until_gone(apps.names[-3:])

    repo.commit(tree([]), wait=False)
    wait_until_sent(lab, pruned)
    assert confirm_as_advised(lab, message).count("(protected)") == 4
    apps.wait_until_gone(apps.names)
    wait_for(lambda: not (held_by_status(lab, repo.namespace) or repo.not_ready()), "all to be in order")


@on_real_flux
@pytest.mark.parametrize("count", [2, 12])
def test_a_root_renames_its_own_source_unaided(lab, guard, repo, count):
    apps = Apps(lab, lab.namespace("shop", "enforce"), count)
    repo.commit({"root": [repo.source, repo.root, *apps.objects()]})
    apps.remember()
    wait_until_source_is_guarded(lab, repo)
    renamed = repo.source | {"metadata": repo.source["metadata"] | {"name": "renamed"}}
    root = repo.kustomization("root", sourceRef={"kind": "GitRepository", **renamed["metadata"]})

    repo.commit({"root": [renamed, root, *apps.objects()]}, wait=False)

    wait_until_gone(lab, repo.source)
    wait_until_ready(repo)
    wait_until_nothing_is_pending(lab, repo.namespace)
    assert apps.harmed() == []


@on_real_flux
def test_a_commit_that_prunes_only_databases_is_held(lab, guard, repo):
    shop, definition = lab.namespace("shop", "enforce"), crd("PostgresCluster", CRUNCHY)
    lab.install_crds([definition])
    databases = [manifest(f"{CRUNCHY}/v1/PostgresCluster", f"db-{one}", shop) for one in range(10)]
    repo.commit({"root": databases})
    verdicts.wait_for_verdict(lab, databases[-1], "warn")

    wrong_branch(repo)

    message = wait_until_held(lab, repo.root, "10 of its 10 workloads")
    assert is_live(lab, *databases)
    confirm_as_advised(lab, message)
    wait_until_gone(lab, *databases)
    lab.api.delete(*address(definition))


@on_real_flux
def test_a_small_prune_ends_while_a_quota_leaves_no_room_for_records(lab, guard, repo):
    apps = Apps(lab, lab.namespace("shop", "enforce"), 12, with_data=3)
    repo.commit({"root": apps.objects()})
    apps.remember()
    quota = manifest("v1/ResourceQuota", "full", "pruneguard-system", spec={"hard": {"configmaps": "0"}})
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(lab.api.delete, *address(lab.api.create(quota)))

        def is_full():
            try:
                lab.api.create(manifest("v1/ConfigMap", "probe", "pruneguard-system"), dry_run=True)
            except ApiError as error:
                return error.code == 403

        wait_for(is_full, "the quota to apply")

        repo.commit({"root": apps.objects(apps.names[3:])}, wait=False)

        apps.wait_until_gone(apps.names[:3])
    assert any(line["event"] == "tally-not-stored" for line in guard.logs())


@pytest.mark.parametrize("real", OPERATORS)
def test_a_resource_set_that_loses_its_resources_waits_for_a_revert_or_a_confirmation(lab, guard, keep, real):
    keep(flux_operator(lab, real=real))
    home, apps = lab.namespace("sets"), Apps(lab, lab.namespace("shop", "enforce"), 13)
    root = lab.api.create(manifest(RESOURCE_SET, "shop", home, spec={"resources": apps.objects()}))
    apps.remember()
    wait_for(lambda: inventory(live(lab, root)), "the set to be applied")

    def list_only(names):
        lab.api.patch(*address(root), {"spec": {"resources": apps.objects(names)}})

    list_only([])
    message = wait_until_held(lab, root, "13 of its 13 workloads")
    assert len(apps.harmed()) == 2

    list_only(apps.names)
    wait_until_present(lab, *apps.objects())
    wait_until_nothing_is_pending(lab, home)
    list_only(apps.names[3:])
    apps.wait_until_gone(apps.names[:3])

    list_only([])
    wait_until_sent(lab, apps.objects())
    confirm_as_advised(lab, message)
    apps.wait_until_gone(apps.names)
