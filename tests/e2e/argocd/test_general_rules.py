"""Under the real Argo CD, the general rules keep what they should, and each hold ends by itself.

With no mode label pruneguard does nothing, and the failure has to show.
"""

import pytest

from lab import verdicts
from lab.api import address
from lab.argocd import installation
from lab.lab import unique
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.chartparts import deployment, pod_spec, rule
from lab.scenarios.objects import live, wait_until_gone
from lab.scenarios.operators.applied_operator import applied_operator, set_mode, slow_down
from lab.scenarios.protection import claim_manifest, is_intact
from lab.standins.metadata import is_deleting, manifest
from lab.wait import wait_for
from tests.e2e.argocd.conftest import REAL
from tests.e2e.flux.commits import is_live, namespace
from tests.e2e.flux.contents import config
from tests.support.cli import pruneguard, target

pytestmark = [pytest.mark.overlap, pytest.mark.parametrize("real", [REAL])]
GUARDED = pytest.mark.parametrize("mode", ["enforce", pytest.param(None, marks=pytest.mark.twin)])


def wait_until_lost(lab, obj):
    wait_for(lambda: not is_live(lab, obj), f"the delete of {address(obj)}")


@GUARDED
def test_a_removed_operator_keeps_the_settings_that_it_reads_through_the_api(lab, guard, keep, real, mode):
    repo = keep(installation.shared(lab, real=real).repository())
    operator, settings = keep(applied_operator(lab)), config(repo, "settings")
    parts, widget = operator.controller(repo.namespace, READS="settings"), operator.widget(repo.namespace)
    parts[1]["rules"].append(rule("", "configmaps", "get"))
    app, objects = repo.application("app"), [settings, *parts, widget]
    repo.commit({"root": [app], "app": objects})
    wait_for(lambda: live(lab, widget)["metadata"].get("finalizers"), "the finalizer")
    set_mode(lab, repo.namespace, mode)
    slow_down(lab, widget, True)
    if mode:
        verdicts.wait_for_verdict(lab, parts[-1], "warn")

    repo.commit({"root": [], "app": objects}, wait=False)

    if not mode:
        wait_until_gone(lab, settings)
        assert live(lab, widget)["metadata"]["finalizers"]
        return
    verdicts.wait_for_event(lab, settings, "DeleteDenied")
    wait_until_lost(lab, widget)
    assert is_live(lab, settings, *parts)
    slow_down(lab, widget, False)
    wait_until_gone(lab, *objects, app)


@GUARDED
@pytest.mark.parametrize("how", ["its Application goes", "it is pruned"])
def test_a_cluster_keeps_its_infrastructure_to_the_end(lab, guard, keep, real, mode, how):
    repo = keep(installation.shared(lab, real=real).repository())
    cluster, app = WorkloadCluster(lab, repo.namespace, unique("prod")), repo.application("app")
    cluster.create_prerequisites()
    repo.commit({"root": [app], "app": cluster.manifests})
    cluster.wait_until_running()
    set_mode(lab, repo.namespace, mode)
    cluster.hold()
    if mode:
        verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")

    is_pruned = how == "it is pruned"
    repo.commit({"root": [app] * is_pruned, "app": cluster.manifests * (not is_pruned)}, wait=False)

    if not mode:
        wait_until_lost(lab, cluster.infrastructure)
        assert cluster.machines()
        cluster.release()
        return
    cluster.wait_until_draining()
    wait_for(lambda: is_deleting(live(lab, cluster.cluster)), "the Cluster's delete")
    assert is_live(lab, cluster.infrastructure)
    cluster.release()
    cluster.wait_until_gone()
    assert cluster.in_cloud() == []
    repo.wait_until_ready()


@GUARDED
def test_a_claim_is_dropped_before_its_workload(lab, guard, keep, real, mode):
    repo = keep(installation.shared(lab, real=real).repository())
    set_mode(lab, repo.namespace, mode)
    app, claim = repo.application("app"), claim_manifest(lab, "data", repo.namespace)
    workload = deployment("app", repo.namespace, pod_spec(mounts=[claim]))
    repo.commit({"root": [app], "app": [claim, workload]})
    before = live(lab, claim)

    repo.commit({"root": [app], "app": [workload]}, wait=False)

    if not mode:
        wait_until_lost(lab, claim)
        return
    assert "that workload still mounts" in verdicts.wait_for_event(lab, claim, "DeleteDenied")["message"]
    verdicts.wait_for_event(lab, app, "DeletePending")
    assert f"for Deployment {repo.namespace}/app" in " ".join(
        pruneguard(lab, "why", *target(app)).stdout.split()
    )
    assert is_intact(lab, before)
    repo.commit({"root": [app], "app": []}, wait=False)
    wait_until_gone(lab, workload, claim)
    repo.wait_until_ready()


@GUARDED
def test_a_namespace_is_dropped_from_under_another_application(lab, guard, keep, real, mode):
    repo = keep(installation.shared(lab, real=real).repository())
    home, apps = namespace(mode or "off"), [repo.application(name) for name in ("base", "other")]
    theirs = manifest("v1/ConfigMap", "theirs", home["metadata"]["name"])
    repo.commit({"root": apps, "base": [home], "other": []})
    repo.commit({"root": apps, "base": [home], "other": [theirs]})
    repo.wait_until_ready()

    repo.commit({"root": apps, "base": [], "other": [theirs]}, wait=False)

    if not mode:
        wait_until_lost(lab, home)
        return
    verdicts.wait_for_event(lab, apps[0], "DeletePending")
    assert is_live(lab, home, theirs)
    repo.commit({"root": apps, "base": [], "other": []}, wait=False)
    wait_until_gone(lab, home)
    repo.wait_until_ready()


@pytest.mark.parametrize("to", ["nowhere", "an Application of its own"])
def test_a_crd_that_leaves_its_application_keeps_its_instances(lab, guard, keep, real, to):
    repo = keep(installation.shared(lab, real=real).repository())
    set_mode(lab, repo.namespace, "enforce")
    operator, apps = keep(applied_operator(lab)), [repo.application(name) for name in ("app", "crds")]
    repo.commit({"root": apps, "app": [operator.definition, config(repo)], "crds": []})
    before = lab.api.create(operator.widget(repo.namespace))

    moved, later = [operator.definition] * (to != "nowhere"), config(repo, "later")
    repo.commit({"root": apps, "app": [later], "crds": moved}, wait=False)

    wait_until_gone(lab, config(repo))
    repo.wait_until_ready()
    assert is_live(lab, operator.definition, later) and is_intact(lab, before)
