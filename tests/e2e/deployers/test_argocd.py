"""Argo CD's tracking, PreDelete hooks and ApplicationSets, and an Application that deploys Argo CD."""

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios import gitops
from lab.scenarios.helm.chartparts import account, deployment, job, pod_spec, rule
from lab.scenarios.objects import exists, force_delete, live, secret, wait_until_gone
from lab.standins import everything
from lab.standins.argocd import APPLICATION_SET, ApplicationController
from lab.standins.argocd.applications import INSTANCE
from lab.standins.argocd.resources import HOOK
from lab.standins.kubelet.node import Kubelet
from lab.standins.metadata import is_deleting, manifest, marked
from lab.traffic import bare_cluster
from lab.wait import wait_for
from tests.support.cli import pruneguard, target
from tests.support.dependents import slow_dependent

HEALING = {"automated": {"selfHeal": True}}


@pytest.fixture(scope="module")
def home(lab):
    """Where the Applications are. As on most clusters, it has no mode."""
    return lab.namespace("argocd")


def tenant_with_cluster(lab):
    """An enforced Namespace, a Cluster in it, and the Secret that the Cluster needs."""
    name = lab.namespace("tenant", "enforce")
    cluster, needed = lab.api.create(bare_cluster("prod", name)), secret("prod-ca", name)
    lab.api.create(needed)
    return manifest("v1/Namespace", name), cluster, needed


def test_of_two_applications_that_list_a_namespace_only_the_one_that_tracks_it_is_refused(lab, guard, home):
    namespace, cluster, _ = tenant_with_cluster(lab)
    first, _ = gitops.application(lab, home, [namespace])
    tracking, _ = gitops.application(lab, home, [namespace])
    verdicts.wait_for_verdict(lab, tracking, "deny")

    verdicts.wait_for_verdict(lab, first, "allow")
    lab.api.delete(*address(first))

    wait_until_gone(lab, first)
    assert verdicts.events(lab, namespace, "DeleteDenied") == []
    # Unguarded, the other one takes the Namespace from under the Cluster.
    lab.api.patch(*address(namespace), {"metadata": {"labels": {"pruneguard.io/mode": "off"}}})
    verdicts.wait_for_verdict(lab, tracking, "allow")
    lab.api.delete(*address(tracking))
    wait_for(lambda: is_deleting(live(lab, namespace)), "Argo CD to delete the Namespace")
    assert not is_deleting(live(lab, cluster))


def test_a_pre_delete_hook_gets_its_chance_to_remove_the_blocker(lab, guard, home):
    _, cluster, needed = tenant_with_cluster(lab)
    name = cluster["metadata"]["namespace"]
    rights = account("hook", name, rule("cluster.x-k8s.io", "clusters", "delete"))
    script = "kubectl delete clusters.cluster.x-k8s.io prod --wait=false"
    hook = marked(job("hook", name, pod_spec("hook", script=script)), "annotations", {HOOK: "PreDelete"})
    application, _ = gitops.application(lab, home, [needed, *rights])
    verdicts.wait_for_verdict(lab, application, "deny")

    everything.of(lab).argo_git.commit(application, [needed, *rights, hook])

    assert "held when its own turn comes" in verdicts.wait_for_verdict(lab, application, "warn").text
    lab.api.delete(*address(application))
    wait_until_gone(lab, application, cluster, needed, hook)


def test_a_refused_delete_goes_through_while_argo_cd_waits_for_an_object_that_waits_for_it(lab, guard):
    name = lab.namespace("tenant", "enforce")
    dependent, needed = slow_dependent(name)
    waiting = manifest("v1/ConfigMap", "waiting", name)
    waiting["metadata"]["finalizers"] = ["lab.example/until-the-secret-has-gone"]
    # As upstream's, this controller has an account. The deletes of a person are not remembered.
    rights = account(name, name, rule("*", "*", "*"), cluster_wide=True)
    for obj in rights:
        lab.api.create(obj)
    controller = ApplicationController(lab.api.with_token(lab.token(name, name)), name)
    application, project = gitops.argo_manifests(name)
    controller.git.commit(application, [dependent, needed, waiting])
    lab.api.create(project)
    lab.api.create(marked(application, "labels", {INSTANCE: name}))
    with controller.loop:
        gitops.wait_for_sync(lab, application)
        verdicts.wait_for_verdict(lab, needed, "deny")
        lab.api.delete(*address(application))
        verdicts.wait_for_event(lab, application, "DeletePending")
        wait_for(lambda: is_deleting(live(lab, waiting)), "Argo CD to delete the ConfigMap")

        force_delete(lab, dependent)

        wait_until_gone(lab, needed)
        force_delete(lab, waiting)
        wait_until_gone(lab, application)
    lab.api.delete(*address(rights[-1]))


def set_with_a_cluster(lab, home, mode):
    """An ApplicationSet, its one Application, which heals itself, and the Cluster and Secret of that."""
    name = lab.namespace("tenant", mode)
    cluster, needed = bare_cluster("prod", name), secret("prod-ca", name)
    application, project = gitops.argo_manifests(home, syncPolicy=HEALING)
    everything.of(lab).argo_git.commit(application, [needed, cluster])
    template = {"metadata": {"name": "{{name}}"}, "spec": application["spec"]}
    generators = [{"list": {"elements": [{"name": application["metadata"]["name"]}]}}]
    root = manifest(
        APPLICATION_SET, unique("set"), home, spec={"generators": generators, "template": template}
    )
    lab.api.create(project)
    lab.api.create(root)
    gitops.wait_for_sync(lab, application)
    return root, application, cluster, needed


@pytest.mark.twin
def test_with_only_its_application_paused_a_set_resumes_it_and_a_deleted_cluster_comes_back(lab, home):
    _, application, cluster, _ = set_with_a_cluster(lab, home, None)

    lab.api.patch(*address(application), {"spec": {"syncPolicy": {"automated": None}}})
    first_uid = live(lab, cluster)["metadata"]["uid"]
    lab.api.delete(*address(cluster))
    wait_for(
        lambda: (lab.api.get(*address(cluster)) or {}).get("metadata", {}).get("uid", first_uid) != first_uid,
        "a new Cluster",
    )
    assert live(lab, application)["spec"]["syncPolicy"] == HEALING


def test_teardown_pauses_an_application_set_and_takes_none_of_its_applications_alone(lab, guard, home):
    root, application, cluster, needed = set_with_a_cluster(lab, home, "enforce")

    alone = pruneguard(lab, "teardown", *target(application), "--yes")
    whole = pruneguard(lab, "teardown", *target(root), "--yes")

    assert alone.exit_code == 1
    assert "Take it out of the set's generators, or tear down the set" in alone.stderr
    assert whole.exit_code == 0, whole.output
    assert whole.stdout.index("Suspending ApplicationSet") < whole.stdout.index("Suspending Application ")
    assert not any(exists(lab, obj) for obj in (root, application, cluster, needed))


class ArgoInArgo:
    """A root Application, whose child deploys the controller of both. That stops with its Pod."""

    def __init__(self, lab, mode):
        self.lab, name = lab, lab.namespace("argocd", mode)
        controller, image = ApplicationController(lab.api, name), f"lab.invalid/{name}"

        def run(container):
            with controller.loop:
                return container.run_until_stopped()

        Kubelet.of(lab).register(image, run)
        # Its rights are for this namespace, so that it is no other test's controller.
        rights = account("argocd", name, rule("argoproj.io", "applications", "update"))
        self.workload = deployment("argocd-application-controller", name, pod_spec("argocd", image=image))
        (root, root_project), (child, child_project) = (gitops.argo_manifests(name) for _ in range(2))
        self.root, self.child = (marked(one, "labels", {INSTANCE: name}) for one in (root, child))
        controller.git.commit(root, [self.child])
        controller.git.commit(child, [self.workload])
        for obj in (*rights, root_project, child_project, self.root):
            lab.api.create(obj)
        lab.api.apply(self.workload)
        gitops.wait_for_sync(lab, child)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for obj in (self.workload, self.child, self.root):
            force_delete(self.lab, obj)


def test_a_root_whose_child_deploys_argo_cd_is_refused_and_the_advice_works(lab, guard):
    with ArgoInArgo(lab, "enforce") as argo:
        answer = verdicts.wait_for_verdict(lab, argo.root, "deny")
        assert (
            f"No safe order exists: Application {address(argo.child)[2]}/{address(argo.child)[1]}"
            in answer.text
        )

        (command,) = answer.commands
        verdicts.paste(lab, command)

        verdicts.wait_for_verdict(lab, argo.root, "allow")
        lab.api.delete(*address(argo.root))
        wait_until_gone(lab, argo.root, argo.child)
        assert exists(lab, argo.workload)


@pytest.mark.twin
def test_unguarded_that_root_is_stuck(lab):
    with ArgoInArgo(lab, "off") as argo:
        lab.api.delete(*address(argo.root))

        wait_until_gone(lab, argo.workload)

        assert is_deleting(live(lab, argo.root))
        assert is_deleting(live(lab, argo.child))
