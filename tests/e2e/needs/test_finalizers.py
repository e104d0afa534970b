"""An operator outlives the finalizers that it has to remove, with or without a profile."""

import contextlib

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops, records
from lab.scenarios.helm import backends
from lab.scenarios.helm.chart import RENDERED
from lab.scenarios.helm.chartparts import manifest
from lab.scenarios.helm.release import names
from lab.scenarios.objects import exists, live, wait_until_gone
from lab.scenarios.operators import any_operator, orphaned_finalizer
from lab.scenarios.operators.guarded_operator import guarded
from lab.standins.metadata import condition
from lab.wait import wait_for


def namespace(name):
    return manifest("v1", "Namespace", name)


def wait_until_nothing_is_left(lab, release):
    wait_for(lambda: not release.remaining(), f"the objects of {release.name} to go")
    wait_for(lambda: not records.deferrals(lab, release.namespace), "the deferrals to end")
    assert release.status() is None


def uninstall_olm(lab, release):
    operator = manifest("apps/v1", "Deployment", "olm-operator", release.olm_namespace)
    verdicts.wait_for_verdict(lab, operator, "warn")
    assert f"Deployment {release.olm_namespace}/olm-operator stays for" in release.uninstall().stderr


@contextlib.contextmanager
def paused(lab, release):
    """Meanwhile the operator removes no finalizer."""
    role = release.part("ClusterRole")
    lab.api.patch(*address(role), [{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "watch"]}])
    yield
    lab.api.patch(*address(role), {"rules": role["rules"]})


def handed_to(lab, kind, release):
    """A HelmRelease or an App that has taken the release over."""
    installer = gitops.installer(lab, kind, release.name, release.namespace, release.manifests)
    release.extras.append(lab.api.create(installer))
    gitops.wait_until_installed(lab, installer)
    return installer


@pytest.mark.overlap
@pytest.mark.skipif(not RENDERED.is_dir(), reason=f"no upstream charts in {RENDERED}")
def test_one_uninstall_of_pixie_removes_both_of_its_namespaces(lab, guard, keep):
    release = keep(orphaned_finalizer.set_up_upstream(lab, 4, "enforce"))

    uninstall_olm(lab, release)

    wait_until_gone(lab, namespace("px-operator"), namespace("olm"))
    wait_until_nothing_is_left(lab, release)
    assert live(lab, namespace("pl"))["status"]["phase"] == "Active"


def test_one_uninstall_of_our_own_chart_with_olm_leaves_nothing(lab, guard, keep):
    """It does not overlap with Pixie, whose OLM would finalize for this one."""
    release = keep(orphaned_finalizer.set_up(lab, 3, "enforce"))

    uninstall_olm(lab, release)

    wait_until_nothing_is_left(lab, release)


@pytest.mark.overlap
@pytest.mark.parametrize(
    ("helm", "shape"),
    [
        pytest.param(3, {"config": True, "first": True}, id="with its resources, and there first"),
        pytest.param(4, {"resources": "elsewhere"}, id="with resources that only its CRD takes"),
    ],
)
def test_one_uninstall_of_an_operator_and_its_crd_leaves_nothing(lab, guard, keep, helm, shape):
    release = guarded(keep(any_operator.set_up(lab, helm, "enforce", crd_in="templates", count=1, **shape)))

    assert "stays for" in release.uninstall().stderr

    wait_until_nothing_is_left(lab, release)


@pytest.mark.twin
def test_unguarded_a_crd_hangs_when_its_operator_goes_with_it(lab):
    with any_operator.set_up(lab, 3, crd_in="templates", resources="elsewhere", count=1) as release:
        release.uninstall()

        wait_for(lambda: not release.pods(), "the operator to stop")
        wait_for(lambda: "deletionTimestamp" in release.resources()[0]["metadata"], "the instance's delete")
        assert release.resources()[0]["metadata"]["finalizers"] == [release.finalizer]
        assert condition(live(lab, release.definition), "Terminating")["status"] == "True"


@pytest.mark.overlap
def test_an_operator_outlasts_slow_finalizers_when_the_labelled_namespace_goes_first(lab, guard, keep):
    release = guarded(keep(any_operator.set_up(lab, 4, "enforce", own_namespaces=True)))
    with paused(lab, release):
        assert "stays for" in release.uninstall().stderr
        assert f"Namespace/{release.operator_namespace}" in records.deferrals(lab, release.namespace)

        lab.api.delete("Namespace", release.namespace)

        wait_until_gone(lab, namespace(release.namespace))
        verdicts.wait_for_verdict(lab, release.part("Deployment"), "allow")
        assert release.resources()
    wait_until_nothing_is_left(lab, release)


@pytest.mark.twin
def test_unguarded_resources_stick_however_their_operator_goes(lab, keep):
    uninstalled, pruned, emptied = (
        keep(any_operator.set_up(lab, 3, resources=where, count=1))
        for where in ("elsewhere", "elsewhere", "beside")
    )
    lab.api.delete("Namespace", emptied.namespace)
    uninstalled.uninstall()
    lab.api.delete(*address(handed_to(lab, "App", pruned)))

    for release in (uninstalled, pruned):
        wait_for(lambda r=release: not r.lab.api.list("Pod", r.namespace), "the operator to stop")
        lab.api.delete("Namespace", release.resource_namespace)

    for release in (emptied, uninstalled, pruned):
        cause = wait_for(lambda r=release: r.stuck_on(r.resource_namespace), "the Namespace to stick")
        assert release.finalizer in cause
        assert release.pods() == []


@pytest.mark.overlap
def test_an_uninstall_is_refused_while_resources_stay_and_keeps_the_whole_controller(lab, guard, keep):
    release = keep(
        any_operator.set_up(lab, 3, "enforce", resources="elsewhere", config=True, aggregated=True)
    )
    app = release.part("Deployment")["metadata"]["name"]
    own, metrics = (backends.service(name, release.namespace, app) for name in (app, "metrics"))
    release.upgrade([*release.manifests, own, metrics])
    release.extras.append(lab.api.create(backends.admission_webhook(own, "Ignore")))
    verdicts.wait_for_verdict(lab, own, "warn")
    resources = guarded(release).resources()

    refused = release.uninstall(check=False)

    assert refused.returncode == 1
    assert all(obj["metadata"]["name"] in refused.stderr for obj in resources)
    assert names(release.remaining()) == names([*release.controller, own, metrics])
    # The controller and its webhook's Service are refused. The other Service only waits for the finalizers.
    assert records.deferrals(lab, release.namespace).keys() == {"Service/metrics"}

    for obj in resources:
        lab.api.delete(*address(obj))
    wait_until_gone(lab, *resources)
    release.uninstall()

    wait_until_nothing_is_left(lab, release)


@pytest.mark.twin
def test_unguarded_an_operator_loses_its_rights_with_a_part_of_its_aggregated_role(lab, keep):
    release = keep(any_operator.set_up(lab, 4, resources="elsewhere", count=1, aggregated=True))

    lab.api.delete(*address(release.controller[-1]))

    wait_for(lambda: not live(lab, release.part("ClusterRole")).get("rules"), "the rules to go")


@pytest.mark.overlap
def test_an_operator_with_no_mode_is_held_and_then_deferred_for_an_enforced_tenant(lab, guard, keep):
    release = keep(any_operator.set_up(lab, 4, resources="beside", count=0))
    tenant, home = namespace(lab.namespace("tenant", "enforce")), namespace(release.namespace)
    resource = release.add_resource(tenant["metadata"]["name"])
    guarded(release)

    assert resource["metadata"]["name"] in verdicts.delete(lab, home).denial
    assert release.uninstall(check=False).returncode == 1
    assert names(release.remaining()) == names(release.controller)

    hooks = ("MutatingWebhookConfiguration", "pruneguard")
    wait_for(lambda: release.namespace in str(lab.api.require(*hooks)), "its records to be reviewed")
    with paused(lab, release):
        assert verdicts.delete(lab, tenant).verdict == "allow"
        assert "stays for" in release.uninstall().stderr
    wait_until_gone(lab, resource)
    wait_until_nothing_is_left(lab, release)


@pytest.mark.overlap
def test_an_installer_that_holds_an_operator_is_refused_while_resources_stay(lab, guard, keep):
    release = guarded(keep(any_operator.set_up(lab, 3, "enforce", resources="elsewhere", count=1)))
    installer, [resource] = handed_to(lab, "App", release), release.resources()

    answer = verdicts.delete(lab, installer)

    assert resource["metadata"]["name"] in answer.denial
    [command] = answer.commands
    verdicts.paste(lab, command)
    assert verdicts.delete(lab, installer).verdict == "allow"
    wait_until_gone(lab, installer)
    wait_until_nothing_is_left(lab, release)


@pytest.mark.overlap
def test_an_installer_that_holds_an_operator_and_its_resources_finishes(lab, guard, keep):
    release = guarded(keep(any_operator.set_up(lab, 4, "enforce", first=True)))
    installer = handed_to(lab, "HelmRelease", release)

    assert verdicts.delete(lab, installer).verdict == "allow"

    wait_until_gone(lab, installer)
    wait_until_nothing_is_left(lab, release)
    assert exists(lab, release.definition)
