"""An operator outlives the finalizers that it has to remove, with or without a profile.

Where a test runs twice, the operator is installed once before and once after pruneguard guards its namespace.
"""

import contextlib

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import gitops, records
from lab.scenarios.helm import backends
from lab.scenarios.helm.chart import RENDERED
from lab.scenarios.helm.chartparts import manifest
from lab.scenarios.helm.release import Release, names
from lab.scenarios.objects import exists, live, wait_until_gone
from lab.scenarios.operators import any_operator, orphaned_finalizer
from lab.scenarios.operators.guarded_operator import guarded
from lab.wait import wait_for

ORDERS = [(3, True), (4, False)]
orders = pytest.mark.parametrize(("helm", "first"), ORDERS, ids=["Helm 3, operator first", "Helm 4"])
installers = pytest.mark.parametrize(
    ("kind", "helm", "first"),
    [("HelmRelease", 4, True), ("App", 3, False)],
    ids=["Flux, operator first", "App"],
)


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


def test_two_releases_of_our_own_chart_each_keep_their_olm_and_leave_nothing(lab, guard, keep):
    releases = [keep(orphaned_finalizer.set_up(lab, helm, "enforce")) for helm in (3, 4)]

    for release in releases:
        uninstall_olm(lab, release)

    for release in releases:
        wait_until_nothing_is_left(lab, release)


@pytest.mark.overlap
@pytest.mark.parametrize(
    "shape",
    [
        pytest.param({"config": True}, id="with its resources and mounted configuration"),
        pytest.param({"crd_in": "templates"}, id="with its CRD among the templates"),
        pytest.param({"own_namespaces": True}, id="with Namespaces of its own that have no label"),
    ],
)
def test_one_uninstall_of_an_operator_with_no_profile_leaves_nothing(lab, guard, keep, shape):
    releases = [
        guarded(keep(any_operator.set_up(lab, helm, "enforce", first=first, **shape)))
        for helm, first in ORDERS
    ]

    for release in releases:
        assert "stays for" in release.uninstall().stderr

    for release in releases:
        wait_until_nothing_is_left(lab, release)


@pytest.mark.overlap
def test_an_operator_outlasts_slow_finalizers_when_the_labelled_namespace_goes_first(lab, guard, keep):
    release = guarded(keep(any_operator.set_up(lab, 4, "enforce", own_namespaces=True)))
    with paused(lab, release):
        release.uninstall()

        lab.api.delete("Namespace", release.namespace)

        wait_until_gone(lab, namespace(release.namespace))
        verdicts.wait_for_verdict(lab, release.part("Deployment"), "allow")
        assert release.resources()
    wait_until_nothing_is_left(lab, release)


@pytest.mark.overlap
def test_a_deferred_namespace_stays_once_another_release_is_installed_in_it(lab, guard, keep):
    release = guarded(keep(any_operator.set_up(lab, 3, "enforce", own_namespaces=True)))
    home = release.operator_namespace
    with paused(lab, release):
        release.uninstall()
        assert f"Namespace/{home}" in records.deferrals(lab, release.namespace)

        Release(lab, 4, "newcomer", home, [manifest("v1", "ConfigMap", "settings", home)]).install()

        event = verdicts.wait_for_event(lab, namespace(home), "DeferralCancelled")
        assert f"Helm release {home}/newcomer" in event["message"]
    wait_for(lambda: not records.deferrals(lab, release.namespace), "the other deferrals to end")
    assert not any(exists(lab, part) for part in release.controller)
    assert live(lab, namespace(home))["status"]["phase"] == "Active"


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
@orders
def test_an_uninstall_is_refused_while_resources_stay_and_keeps_the_whole_controller(
    lab, guard, keep, helm, first
):
    release = keep(any_operator.set_up(lab, helm, "enforce", resources="elsewhere", config=True, first=first))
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


@pytest.mark.overlap
def test_the_role_that_an_aggregated_role_has_its_rules_from_is_held_too(lab, guard, keep):
    release, unguarded = (
        keep(any_operator.set_up(lab, 4, mode, resources="elsewhere", count=1, aggregated=True))
        for mode in ("enforce", None)
    )
    lab.api.delete(*address(unguarded.controller[-1]))
    wait_for(
        lambda: not live(lab, unguarded.part("ClusterRole")).get("rules"), "the operator to lose its rights"
    )

    assert guarded(release).uninstall(check=False).returncode == 1

    assert names(release.remaining()) == names(release.controller)
    [resource] = release.resources()
    lab.api.delete(*address(resource))
    wait_until_gone(lab, resource)
    release.uninstall()
    wait_until_nothing_is_left(lab, release)


def test_a_namespace_that_holds_an_operator_and_its_resources_waits_for_those(lab, guard, keep):
    release = guarded(keep(any_operator.set_up(lab, 4, "enforce", resources="beside")))
    home = namespace(release.namespace)

    answer = verdicts.delete(lab, home)

    assert release.finalizer in answer.text
    assert len(answer.commands) == len(release.resources()) == 2
    for command in answer.commands:
        verdicts.paste(lab, command)
    assert release.resources() == []
    assert verdicts.delete(lab, home).verdict == "allow"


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
@installers
def test_an_installer_that_holds_an_operator_is_refused_while_resources_stay(
    lab, guard, keep, kind, helm, first
):
    release = guarded(
        keep(any_operator.set_up(lab, helm, "enforce", resources="elsewhere", count=1, first=first))
    )
    installer, [resource] = handed_to(lab, kind, release), release.resources()

    answer = verdicts.delete(lab, installer)

    assert resource["metadata"]["name"] in answer.denial
    [command] = answer.commands
    verdicts.paste(lab, command)
    assert verdicts.delete(lab, installer).verdict == "allow"
    wait_until_gone(lab, installer)
    wait_until_nothing_is_left(lab, release)


@pytest.mark.overlap
@installers
def test_an_installer_that_holds_an_operator_and_its_resources_finishes(lab, guard, keep, kind, helm, first):
    release = guarded(keep(any_operator.set_up(lab, helm, "enforce", first=first)))
    installer = handed_to(lab, kind, release)

    assert verdicts.delete(lab, installer).verdict == "allow"

    wait_until_gone(lab, installer)
    wait_until_nothing_is_left(lab, release)
    assert exists(lab, release.definition)
