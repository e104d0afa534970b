"""A commit that removes both sides of a need finishes by itself, and a refused prune is never forgotten."""

import contextlib

import pytest

from lab import verdicts
from lab.api import ApiError, address
from lab.flux.objects import REQUESTED_AT
from lab.scenarios import records, references
from lab.scenarios.objects import annotate, exists, live, secret, wait_until_gone
from lab.scenarios.operators.applied_operator import applied_operator, set_mode, slow_down
from lab.standins import operator
from lab.standins.kustomize import entry_of
from lab.standins.metadata import is_deleting, marked
from lab.wait import wait_for
from tests.e2e.flux.commits import (
    finalized,
    goes_after,
    is_live,
    namespace,
    pending_event,
    run_all,
    tenant_cluster,
    wait_until_ready,
)
from tests.e2e.flux.contents import config, tenant, uid
from tests.e2e.flux.fluxes import if_real, with_stand_in
from tests.support.cli import kind_and_name, report, target


def a_namespace_with_its_cluster(lab, repo):
    home, cluster = tenant_cluster(lab)
    tenants, settings = finalized(repo.kustomization("tenants")), config(repo)
    apps = finalized(repo.kustomization("apps", dependsOn=[{"name": "tenants"}]))
    repo.commit({"root": [tenants, apps], "tenants": [home, *cluster.manifests], "apps": []})
    cluster.wait_until_running()
    verdicts.wait_for_verdict(lab, home, "deny")

    repo.commit({"root": [tenants, apps], "tenants": [], "apps": [settings]})

    assert "would strand Cluster" in pending_event(repo, tenants, f"Namespace {cluster.namespace}")
    wait_until_ready(repo)
    assert is_live(lab, home, cluster.kubeconfig, settings)
    cluster.release()
    goes_after(lab, cluster.cluster, home)
    wait_until_ready(repo)
    assert (cluster.in_cloud(), repo.inventory(tenants)) == ([], [])


def a_child_that_is_refused_until_a_later_commit(lab, repo):
    home, cluster = tenant_cluster(lab)
    child = finalized(repo.kustomization("child"))
    repo.commit({"root": [child], "child": [home, *cluster.manifests]})
    cluster.wait_until_running()
    verdicts.wait_for_verdict(lab, child, "deny")

    repo.commit({"root": [], "child": [home, *cluster.manifests]})

    assert "remove the Cluster from Git first" in pending_event(repo, repo.root, "deleting Kustomization")
    assert "would strand Cluster" in verdicts.paste(lab, f"flux events -n {repo.namespace}")
    [cause] = report(lab, "why", *target(child))["causes"]
    assert cause["code"] == "held"
    status = report(lab, "status", "-n", repo.namespace)
    [pending] = status["pending"]
    assert (kind_and_name(pending["object"]), pending["state"]) == ("Kustomization/child", "waiting")
    assert "Cluster/prod" in map(kind_and_name, pending["waitFor"])
    assert (status["exit"], status["leftovers"]) == (1, [])
    cluster.release()

    repo.commit({"root": [], "child": [home]})

    goes_after(lab, cluster.cluster, child, home)
    assert cluster.in_cloud() == []


def deploy_operator(lab, repo, applied, mode):
    """Commit an operator with its CRD, Namespace and a Widget that is slow to finish."""
    home = namespace(mode)
    controller = applied.controller(home["metadata"]["name"])
    widget = applied.widget(home["metadata"]["name"])
    applied.created += [widget, *controller]
    slow = marked(widget, "annotations", {operator.SLOW: "true"})
    repo.commit({"root": [applied.definition, home, *controller, slow]})
    wait_for(lambda: live(lab, widget)["metadata"].get("finalizers"), "the operator's finalizer")
    return home, controller, widget


def an_operator_with_all_that_it_has(lab, repo):
    with applied_operator(lab) as applied:
        home, controller, widget = deploy_operator(lab, repo, applied, "enforce")
        verdicts.wait_for_verdict(lab, home, "deny")

        repo.commit({"root": []})

        wait_until_ready(repo)
        assert is_live(lab, home, *controller)
        slow_down(lab, widget, False)
        goes_after(lab, widget, *controller, home, applied.definition)
        wait_until_gone(lab, applied.definition)
        wait_until_ready(repo)


def remove_tenant(lab, repo, referee, kind, mode="enforce"):
    """Commit the removal of a tenant's deployer, account and binding. The deployer's delete is slow."""
    set_mode(lab, repo.namespace, mode)
    account, binding = tenant(repo)
    data, spec = referee.watched(config(repo)), {"serviceAccountName": "tenant"}
    if kind == "HelmRelease":
        deployer = finalized(repo.helm_release("app", repo.chart("app", [data]), **spec))
    else:
        deployer = finalized(repo.kustomization("app", **spec))
    repo.commit({"root": [account, binding], "app": [data]})
    repo.commit({"root": [account, binding, deployer], "app": [data]})
    if mode == "enforce":
        verdicts.wait_for_verdict(lab, account, "deny")
    referee.refuse(data)
    repo.commit({"root": []}, wait=False)
    return deployer, data, account, binding


def a_tenant_with_its_account(referee, kind):
    def scenario(lab, repo):
        deployer, data, account, binding = remove_tenant(lab, repo, referee, kind)

        wait_for(lambda: referee.deletes(data) and repo.inventory(repo.root) == [], "the first attempt")
        wait_for(lambda: repo.ready(repo.root)["status"] == "True", "the root to be ready")
        assert is_live(lab, account, binding)
        referee.allow(data)
        repo.reconcile(deployer, wait=False)  # the referee's refusal is not pruneguard's to see through
        goes_after(lab, deployer, account, binding)
        assert not exists(lab, data)

    return scenario


def needed_secret(lab, repo, **fields):
    """Commit a Secret, and create an App that needs it."""
    needed = secret("needed", repo.namespace) | fields
    repo.commit({"root": [needed]})
    app = references.remote_app(lab, repo.namespace, needed).dependent
    verdicts.wait_for_verdict(lab, needed, "deny")
    return needed, app


def a_revert_during_the_wait(lab, repo):
    needed, app = needed_secret(lab, repo)
    original = uid(lab, needed)
    repo.commit({"root": []})
    wait_until_ready(repo)

    repo.commit({"root": [needed]})
    lab.api.delete(*address(app))

    wait_for(lambda: any("applies it again" in one["message"] for one in repo.events(repo.root)), "the end")
    wait_until_ready(repo)
    assert (uid(lab, needed), repo.inventory(repo.root)) == (original, [entry_of(needed)])


def a_cancel_during_the_wait(lab, repo):
    needed, app = needed_secret(lab, repo)
    repo.commit({"root": []})
    wait_until_ready(repo)
    [pending] = report(lab, "status", "-n", repo.namespace)["pending"]

    assert "It stays" in verdicts.paste(lab, pending["cancel"])

    lab.api.delete(*address(app))
    wait_until_gone(lab, app)
    repo.reconcile(repo.root)
    assert is_live(lab, needed)
    assert [one for one in records.stored(lab, "refusal") if one["uid"] == uid(lab, needed)] == []


def a_kustomization_that_is_removed_during_the_wait(lab, repo):
    needed, child = secret("needed", repo.namespace), finalized(repo.kustomization("child"))
    repo.commit({"root": [child], "child": [needed]})
    app = references.remote_app(lab, repo.namespace, needed).dependent
    verdicts.wait_for_verdict(lab, needed, "deny")
    repo.commit({"root": [child], "child": []})
    wait_until_ready(repo)
    assert (repo.inventory(child), verdicts.ask(lab, child).verdict) == ([], "deny")
    lab.api.patch(*address(app), {"metadata": {"finalizers": ["lab.example/test"]}})
    lab.api.delete(*address(app))
    verdicts.wait_for_verdict(lab, child, "allow")

    repo.commit({"root": []})

    assert is_deleting(live(lab, child))
    assert repo.inventory(child) == [entry_of(needed)]
    lab.api.patch(*address(app), {"metadata": {"finalizers": None}})
    goes_after(lab, app, needed)
    wait_until_gone(lab, child)


def a_secret_that_force_replaces(lab, repo):
    repo.root["spec"]["force"] = True
    needed, _ = needed_secret(lab, repo, immutable=True)
    original, changed = uid(lab, needed), needed | {"stringData": {"value": "rotated"}}

    repo.commit({"root": [marked(changed, "annotations", {"pruneguard.io/allow-delete": "in Git"})]})

    [command] = [
        one for one in verdicts.commands_in(pending_event(repo, repo.root, "`force`")) if "annotate" in one
    ]
    assert repo.not_ready() == {"Kustomization/root": "ReconciliationFailed"}
    assert (uid(lab, needed), repo.inventory(repo.root)) == (original, [entry_of(needed)])

    verdicts.paste(lab, command.replace("<reason>", "rotated"))

    wait_until_ready(repo)
    assert uid(lab, needed) != original


def a_child_that_has_left_git_with_its_folder(lab, repo):
    home, cluster = tenant_cluster(lab)
    child = finalized(repo.kustomization("child"))
    repo.commit({"root": [child], "child": [home, *cluster.manifests]})
    cluster.wait_until_running()
    verdicts.wait_for_verdict(lab, child, "deny")
    repo.commit({"root": []})
    ordered, _ = verdicts.commands_in(pending_event(repo, repo.root, "deleting Kustomization"))

    verdicts.paste(lab, ordered)

    pending_event(repo, child, f"deleting Namespace {cluster.namespace}")
    cluster.release()
    goes_after(lab, cluster.cluster, home)
    wait_until_gone(lab, child)
    assert cluster.in_cloud() == []


@with_stand_in("1.8")
def test_each_commit_finishes_with_no_help(lab, guard, flux, referee):
    ended = guard.metric("pruneguard_pending_deletes_ended_total")

    run_all(
        lab,
        flux,
        a_namespace_with_its_cluster,
        a_child_that_is_refused_until_a_later_commit,
        a_child_that_has_left_git_with_its_folder,
        an_operator_with_all_that_it_has,
        a_tenant_with_its_account(referee, "HelmRelease"),
        a_cancel_during_the_wait,
        a_kustomization_that_is_removed_during_the_wait,
        a_secret_that_force_replaces,
        *if_real(flux, a_tenant_with_its_account(referee, "Kustomization"), a_revert_during_the_wait),
    )

    assert guard.metric("pruneguard_pending_deletes_ended_total") > ended
    assert guard.metric("pruneguard_loop_failures_total", loop="postponed") == 0


# Flux 1.8 forgets a refused prune, so only pruneguard's record can bring it back.
@with_stand_in("1.8")
def test_a_refused_prune_finishes_though_its_blocker_goes_while_pruneguard_is_down(lab, guard, flux):
    def scenario(lab, repo):
        needed, app = needed_secret(lab, repo)
        repo.commit({"root": []})
        pending_event(repo, repo.root, "would strand App")
        wait_until_ready(repo)

        guard.stop()
        lab.api.delete(*address(app))
        wait_until_gone(lab, app)
        assert (is_live(lab, needed), repo.inventory(repo.root)) == (True, [])
        guard.start()

        goes_after(lab, app, needed)
        wait_until_ready(repo)

    run_all(lab, flux, scenario)


# The versions of Flux differ only once a delete is refused.
@pytest.mark.twin
@with_stand_in("1.9")
def test_unguarded_the_same_commits_strand_or_orphan(lab, flux, referee):
    def the_cluster_loses_its_kubeconfig(lab, repo):
        home, cluster = tenant_cluster(lab, "off")
        repo.commit({"root": [home, *cluster.manifests]})
        cluster.wait_until_running()
        repo.commit({"root": []})
        wait_until_gone(lab, cluster.kubeconfig)
        cluster.release()
        assert "prod-kubeconfig not found" in cluster.wait_until_stranded()
        cluster.abandon()

    def the_widget_loses_its_operator(lab, repo):
        with applied_operator(lab) as applied:
            _, controller, widget = deploy_operator(lab, repo, applied, "off")
            repo.commit({"root": []})
            wait_until_gone(lab, *controller)
            assert live(lab, widget)["metadata"]["finalizers"] == [applied.finalizer]

    def the_tenant_orphans_what_it_deployed(kind):
        def scenario(lab, repo):
            deployer, data, account, _ = remove_tenant(lab, repo, referee, kind, "off")
            wait_until_gone(lab, account)
            referee.allow(data)
            try_again(lab, deployer)
            assert exists(lab, data)

        return scenario

    orphaning = map(the_tenant_orphans_what_it_deployed, ("Kustomization", "HelmRelease"))
    run_all(lab, flux, the_cluster_loses_its_kubeconfig, the_widget_loses_its_operator, *orphaning)


def try_again(lab, deployer):
    """Stands for the end of a deleted deployer's backoff. It may have gone at its first attempt."""
    with contextlib.suppress(ApiError):
        annotate(lab, deployer, REQUESTED_AT, "again")
    wait_until_gone(lab, deployer)
