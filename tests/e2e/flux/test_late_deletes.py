"""A held prune is checked again before Flux sends it: it takes nothing that is wanted by then."""

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import references
from lab.scenarios.helm.chartparts import deployment, pod_spec
from lab.scenarios.objects import live, secret, wait_until_gone
from lab.scenarios.operators.applied_operator import applied_operator, set_mode
from lab.scenarios.protection import claim_manifest, is_intact
from lab.standins.metadata import manifest
from lab.wait import wait_for
from tests.e2e.flux.commits import (
    finalized,
    goes_after,
    is_live,
    namespace,
    pending_event,
    run_all,
    wait_until_ready,
)
from tests.e2e.flux.contents import config, wait_for_event
from tests.e2e.flux.fluxes import if_real, with_stand_in
from tests.support.cli import report


def an_operator_that_moves_into_a_chart(mode):
    def scenario(lab, repo):
        set_mode(lab, repo.namespace, mode)
        with applied_operator(lab) as applied:
            controller = applied.controller(repo.namespace)
            applied.created += controller
            repo.commit({"root": controller})
            widget = applied.finalized(repo.namespace)
            if mode == "enforce":
                verdicts.wait_for_verdict(lab, controller[0], "warn")
            before = [live(lab, obj) for obj in controller]

            repo.commit({"root": [finalized(repo.helm_release("op", repo.chart("op", controller)))]})
            wait_until_ready(repo)
            if mode == "enforce":
                wait_for_event(repo, repo.root, f"is dropped: Helm release {repo.namespace}/op lists it now")
                wait_for(lambda: not report(lab, "status", "-n", repo.namespace)["pending"], "the drops")

            lab.api.delete(*address(widget))
            wait_until_gone(lab, widget)
            repo.reconcile(repo.root)

            assert is_live(lab, *controller)
            assert (repo.not_ready(), len(repo.inventory(repo.root))) == ({}, 1)
            if mode == "enforce":
                assert all(is_intact(lab, obj) for obj in before)
                status = report(lab, "status", "-n", repo.namespace)
                assert (status["leftovers"], status["pending"]) == ([], [])
                assert {(one["outcome"], one["command"]) for one in status["givenUp"]} == {("adopted", None)}

    return scenario


def blocker_in(lab, home):
    """Create an App in the Namespace, which needs a Secret there."""
    name = home["metadata"]["name"]
    lab.api.create(needed := secret("needed", name))
    app = references.remote_app(lab, name, needed).dependent
    verdicts.wait_for_verdict(lab, home, "deny")
    return app


def held_namespace(lab, repo, in_other=lambda name: []):
    """Remove a Namespace from Git while it has a blocker. Another Kustomization stays."""
    home = namespace()
    name, other = home["metadata"]["name"], finalized(repo.kustomization("other"))
    repo.commit({"root": [home, other], "other": in_other(name)})
    web = lab.api.create(deployment("web", name, pod_spec("default")))
    app = blocker_in(lab, home)
    repo.commit({"root": [other], "other": in_other(name)})
    pending_event(repo, repo.root, f"Namespace {name}")
    return home, other, app, web


def a_claim_that_comes_into_a_held_namespace(lab, repo):
    home, other, app, _ = held_namespace(lab, repo)
    claim = claim_manifest(lab, "data", home["metadata"]["name"])
    repo.commit({"root": [other], "other": [claim]})
    claim = live(lab, claim)

    lab.api.delete(*address(app))

    dropped = wait_for_event(repo, repo.root, "is dropped")
    assert f"it would now take PersistentVolumeClaim {home['metadata']['name']}/data" in dropped["message"]
    wait_until_gone(lab, app)
    repo.reconcile(repo.root)
    assert (is_live(lab, home), is_intact(lab, claim), repo.not_ready()) == (True, True, {})
    [given_up] = report(lab, "status", "-n", repo.namespace)["givenUp"]
    assert (given_up["object"]["name"], given_up["outcome"]) == (home["metadata"]["name"], "occupied")


def a_held_namespace_that_gains_only_pods_and_that_another_root_leaves_late(lab, repo):
    home, other, app, web = held_namespace(lab, repo, lambda name: [manifest("v1/ConfigMap", "theirs", name)])
    lab.api.patch(*address(web), {"spec": {"replicas": 2}})
    wait_for(lambda: len(lab.api.list("Pod", home["metadata"]["name"])) == 2, "a new Pod")

    lab.api.delete(*address(app))

    wait_until_gone(lab, app)
    pending_event(repo, repo.root, f"Kustomization {repo.namespace}/other")
    assert is_live(lab, home)
    repo.commit({"root": [other], "other": []})
    goes_after(lab, app, home)
    wait_until_ready(repo)


def a_claim_that_comes_into_a_namespace_that_an_upgrade_drops(lab, repo):
    home = namespace()
    name = home["metadata"]["name"]
    old, new = (
        finalized(repo.helm_release("app", repo.chart("app", manifests)))
        for manifests in ([home, config(repo)], [config(repo)])
    )
    repo.commit({"root": [old]})
    app = blocker_in(lab, home)
    repo.commit({"root": [new]})
    pending_event(repo, new, f"Namespace {name}")

    claim = lab.api.create(claim_manifest(lab, "data", name))
    lab.api.delete(*address(app))

    assert f"PersistentVolumeClaim {name}/data" in wait_for_event(repo, new, "is dropped")["message"]
    wait_until_ready(repo)
    assert (is_live(lab, home), is_intact(lab, claim)) == (True, True)


@with_stand_in("1.9")
def test_a_held_prune_takes_nothing_that_is_wanted_by_then(lab, guard, flux):
    run_all(
        lab,
        flux,
        an_operator_that_moves_into_a_chart("enforce"),
        a_claim_that_comes_into_a_held_namespace,
        a_claim_that_comes_into_a_namespace_that_an_upgrade_drops,
        *if_real(flux, a_held_namespace_that_gains_only_pods_and_that_another_root_leaves_late),
    )

    assert guard.metric("pruneguard_loop_failures_total", loop="postponed") == 0


@pytest.mark.twin
def test_unguarded_an_operator_moves_into_a_chart(lab, flux):
    run_all(lab, flux, an_operator_that_moves_into_a_chart("off"))
