"""Under Flux, each hold of the general rules ends by itself, although Flux's own backoff is an hour."""

from lab import verdicts
from lab.scenarios.helm.chartparts import crd, deployment, pod_spec
from lab.scenarios.objects import live, secret, wait_until_gone
from lab.scenarios.operators.applied_operator import applied_operator, slow_down
from lab.scenarios.protection import claim_manifest, is_intact
from lab.standins import referring
from lab.standins.metadata import is_deleting, manifest
from lab.wait import wait_for
from tests.e2e.flux.commits import (
    finalized,
    is_live,
    namespace,
    pending_event,
    run_all,
    tenant_cluster,
    wait_until_ready,
)
from tests.e2e.flux.fluxes import if_real, with_stand_in


def a_claim_is_dropped_before_its_workload(lab, repo):
    claim = claim_manifest(lab, "data", repo.namespace)
    app = deployment("app", repo.namespace, pod_spec(mounts=[claim]))
    repo.commit({"root": [claim, app]})
    before = live(lab, claim)

    repo.commit({"root": [app]})

    pending_event(repo, repo.root, "that workload still mounts")
    wait_until_ready(repo)
    assert is_intact(lab, before)
    repo.commit({"root": []})
    wait_until_gone(lab, app, claim)
    wait_until_ready(repo)


def a_whole_app_goes_in_one_commit(lab, repo):
    home, other = namespace(), finalized(repo.kustomization("other"))
    name = home["metadata"]["name"]
    claim, theirs = claim_manifest(lab, "data", name), manifest("v1/ConfigMap", "theirs", name)
    own = [home, claim, deployment("app", name, pod_spec(mounts=[claim]))]
    repo.commit({"root": [*own, other], "other": [theirs]})

    repo.commit({"root": [other], "other": []})

    wait_until_gone(lab, home)
    wait_until_ready(repo)


def an_operator_goes_with_its_crd_and_what_it_has_made(lab, repo):
    with applied_operator(lab) as operator:
        parts = operator.controller(repo.namespace)
        parts[1]["rules"][0]["verbs"].append("create")
        repo.commit({"root": [operator.definition, *parts]})
        made = lab.api.create(operator.widget(repo.namespace, spec={"size": 1}), manager="manager")
        wait_for(lambda: live(lab, made)["metadata"].get("finalizers"), "the finalizer")

        repo.commit({"root": []}, wait=False)

        wait_until_gone(lab, operator.definition, *parts)
        wait_until_ready(repo)


def force_replaces_a_crd_with_its_own_instances(lab, repo):
    with applied_operator(lab) as operator:
        app, old = finalized(repo.kustomization("app", force=True)), operator.definition
        widget = operator.widget(repo.namespace)
        repo.commit({"root": [app], "app": [old, widget]})
        before = live(lab, widget)["metadata"]["uid"]
        # The API server rejects a CRD that drops a stored version.
        new = crd(operator.kind, operator.group, "v2")
        widget |= {"apiVersion": f"{operator.group}/v2"}

        repo.commit({"root": [app], "app": [new, widget]}, wait=False)

        wait_until_ready(repo)
        assert live(lab, new)["status"]["storedVersions"] == ["v2"]
        listed = lab.kubectl("get", "--raw", f"/apis/{operator.group}/v2/{new['spec']['names']['plural']}")
        assert widget["metadata"]["name"] in listed.stdout and before not in listed.stdout


def a_secret_outlasts_the_finalizer(in_chart):
    def scenario(lab, repo):
        login = secret("login", repo.namespace)
        with (
            applied_operator(lab) as operator,
            referring.finalizing(
                lab.api,
                f"{operator.kind}.{operator.group}",
                operator.finalizer,
                lambda *_: is_live(lab, login),
            ),
        ):
            widget = operator.widget(repo.namespace)
            objects = [login, widget]
            app = (
                repo.helm_release("app", repo.chart("app", objects))
                if in_chart
                else repo.kustomization("app")
            )
            repo.commit({"root": [finalized(app)], "app": objects})
            wait_for(lambda: live(lab, widget)["metadata"].get("finalizers"), "the finalizer")
            slow_down(lab, widget, True)

            repo.commit({"root": [], "app": objects}, wait=False)

            verdicts.wait_for_event(lab, login, "DeleteDeferred" if in_chart else "DeleteDenied")
            slow_down(lab, widget, False)
            wait_until_gone(lab, widget, login, app)
            wait_until_ready(repo)

    return scenario


def a_cluster_keeps_its_infrastructure_to_the_end(how):
    def scenario(lab, repo):
        home, cluster = tenant_cluster(lab)
        lab.api.create(home)
        if how == "chart":
            app = repo.helm_release("app", repo.chart("app", cluster.manifests))
        else:
            app = repo.kustomization("app")
        repo.commit({"root": [finalized(app)], "app": cluster.manifests})
        cluster.wait_until_running()

        is_pruned = how == "prune"
        repo.commit(
            {"root": [finalized(app)] * is_pruned, "app": cluster.manifests * (not is_pruned)}, wait=False
        )

        cluster.wait_until_draining()
        wait_for(lambda: is_deleting(live(lab, cluster.cluster)), "the Cluster's delete")
        verdicts.wait_for_event(
            lab, cluster.infrastructure, "DeleteDeferred" if how == "chart" else "DeleteDenied"
        )
        cluster.release()
        cluster.wait_until_gone()
        assert cluster.in_cloud() == []
        wait_until_gone(lab, *[app] * (not is_pruned))
        wait_until_ready(repo)

    return scenario


@with_stand_in("1.8")
def test_each_hold_ends_by_itself(lab, guard, flux):
    run_all(
        lab,
        flux,
        a_claim_is_dropped_before_its_workload,
        a_whole_app_goes_in_one_commit,
        an_operator_goes_with_its_crd_and_what_it_has_made,
        force_replaces_a_crd_with_its_own_instances,
        *map(a_secret_outlasts_the_finalizer, (False, True)),
        *map(a_cluster_keeps_its_infrastructure_to_the_end, ("prune", *if_real(flux, "root", "chart"))),
    )
