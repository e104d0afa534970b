"""Everyday commits go through in enforce mode, under Argo CD as they do without pruneguard."""

from functools import partial

from lab.api import address
from lab.argocd.installation import ArgoCd
from lab.argocd.objects import SYNC_OPTIONS
from lab.flux.tree import documents
from lab.lab import MODE_LABEL
from lab.scenarios.handover import Tenant
from lab.scenarios.helm.chartparts import annotated, deployment, pod_spec
from lab.scenarios.objects import live, wait_until_gone
from lab.scenarios.operators.applied_operator import applied_operator, set_mode
from lab.scenarios.protection import claim_manifest, is_intact, protect, wait_until_bound
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for
from tests.e2e.flux.contents import config, uid
from tests.support.releases import side_by_side


def commit(repo, *objects, wait=True):
    """One Application, of these objects."""
    repo.commit({"root": [repo.application("app")], "app": objects}, wait=wait)


def enforced(name):
    return marked(manifest("v1/Namespace", name), "labels", {MODE_LABEL: "enforce"})


def idle(repo, name):
    """A Deployment that costs the lab no Pod."""
    workload = deployment(name, repo.namespace, pod_spec())
    workload["spec"]["replicas"] = 0
    return workload


def removing_a_cluster(lab, repo, *, with_its_application):
    with Tenant(lab, "enforce") as tenant:
        lab.api.create(tenant.namespace)
        commit(repo, *tenant.cluster.manifests)
        tenant.remember()

        if with_its_application:
            repo.commit({"root": []}, wait=False)
        else:
            commit(repo, wait=False)

        tenant.cluster.wait_until_gone()
        repo.wait_until_ready()
        assert tenant.cluster.in_cloud() == []


def removing_a_namespace_whose_finalizers_finish_unaided(lab, repo, operator):
    name = f"{repo.namespace}-tenant"
    commit(repo, enforced(name), claim_manifest(lab, "data", name))
    operator.finalized(name)

    commit(repo, wait=False)

    wait_until_gone(lab, enforced(name))
    repo.wait_until_ready()


def removing_applications_that_leave_their_protected_claims(lab, repo):
    protect(lab, manifest("v1/Namespace", repo.namespace))
    first, second = (claim_manifest(lab, name, repo.namespace) for name in ("first", "second"))
    apps = [repo.application("first", finalizer=None), repo.application("second")]
    repo.commit(
        {"root": apps, "first": [first], "second": [annotated(second, {SYNC_OPTIONS: "Delete=false"})]}
    )
    claims = [wait_until_bound(lab, claim) for claim in (first, second)]

    repo.commit({"root": []}, wait=False)

    wait_until_gone(lab, *apps)
    assert all(is_intact(lab, claim) for claim in claims)


def renaming_replacing_and_deleting_an_operator_s_deployment(lab, repo, operator):
    old, (*rights, workload) = operator.controller(repo.namespace), operator.controller(repo.namespace)
    commit(repo, *old)
    widget = live(lab, operator.finalized(repo.namespace))

    commit(repo, *rights, workload, wait=False)
    wait_until_gone(lab, *old)
    repo.wait_until_ready()

    renamed = live(lab, workload)
    lab.api.delete(*address(workload))
    wait_for(lambda: lab.api.get(*address(workload)) and not is_intact(lab, renamed), "Argo CD to heal it")
    repo.wait_until_ready()

    healed = uid(lab, workload)
    commit(repo, *rights, annotated(workload, {SYNC_OPTIONS: "Replace=true,Force=true"}), wait=False)
    repo.wait_until_ready()
    assert (uid(lab, workload) != healed, is_intact(lab, widget)) == (True, True)


def fixing_a_first_install_and_turning_it_into_a_chart(lab, repo):
    protect(lab, manifest("v1/Namespace", repo.namespace))
    data, app = claim_manifest(lab, "data", repo.namespace), repo.application("app")
    app["spec"]["syncPolicy"]["retry"] = {"limit": 1, "backoff": {"duration": "100ms"}}
    repo.commit({"root": [app], "app": [data, config(repo, data={"not a key": ""})]})
    assert repo.wait_for_sync(app)["phase"] == "Failed"
    original = wait_until_bound(lab, data)
    chart = {
        "app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
        "app/templates/all.yaml": documents([data, config(repo, "of-chart")]),
    }

    for tree in ({"app": [data, config(repo)]}, chart, {"app": [data]}):
        repo.commit({"root": [app]} | tree, wait=False)
        repo.wait_until_ready()

    assert is_intact(lab, original)


def removing_three_apps_of_twelve(lab, repo):
    names = [f"app-{number}" for number in range(12)]
    commit(repo, *(idle(repo, name) for name in names))

    commit(repo, *(idle(repo, name) for name in names[3:]), wait=False)

    repo.wait_until_ready()
    assert len(lab.api.list("Deployment", repo.namespace)) == 9


def previews_that_come_and_go(lab, repo):
    template = repo.application("{{path.basename}}", "{{path}}")
    root = {"root": [repo.application_set("previews", repo.directories("previews/*"), template)]}
    previews = {
        name: [idle(repo, name), claim_manifest(lab, name, repo.namespace)] for name in ("one", "two")
    }

    for name, objects in previews.items():
        repo.commit(root | {f"previews/{name}": objects}, wait=False)
        wait_for(lambda name=name: lab.api.get("Deployment", name, repo.namespace), f"preview {name}")
    repo.commit(root, wait=False)

    wait_until_gone(lab, *previews["one"], *previews["two"], *map(repo.application, previews))


def starting_again_with_an_empty_disk(lab, repo):
    first, second = (claim_manifest(lab, "data", repo.namespace) for _ in range(2))
    commit(repo, first)
    wait_until_bound(lab, first)

    repo.commit({"root": []}, wait=False)
    wait_until_gone(lab, first, repo.application("app"))
    commit(repo, second)

    assert wait_until_bound(lab, second)["spec"]["volumeName"] == second["spec"]["volumeName"]


def test_routines_go_through(lab, guard, keep, real):
    argocd = keep(ArgoCd(lab, real=real, mode="enforce"))
    in_git, elsewhere = keep(applied_operator(lab)), keep(applied_operator(lab))
    elsewhere.create(*elsewhere.controller(lab.namespace("operators")))

    def run(routine):
        with argocd.repository() as repo:
            set_mode(lab, repo.namespace, "enforce")
            try:
                routine(lab, repo)
            except TimeoutError as error:
                raise TimeoutError(f"{error}\n{repo.not_ready()}") from error
            finally:
                set_mode(lab, repo.namespace, None)

    routines = (
        partial(removing_a_cluster, with_its_application=False),
        partial(removing_a_cluster, with_its_application=True),
        partial(removing_a_namespace_whose_finalizers_finish_unaided, operator=elsewhere),
        removing_applications_that_leave_their_protected_claims,
        partial(renaming_replacing_and_deleting_an_operator_s_deployment, operator=in_git),
        fixing_a_first_install_and_turning_it_into_a_chart,
        removing_three_apps_of_twelve,
        previews_that_come_and_go,
        starting_again_with_an_empty_disk,
    )
    side_by_side(*(partial(run, routine) for routine in routines))
