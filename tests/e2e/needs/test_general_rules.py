"""Failures that no profile and no field name foresees, each with an operator that was there first.

Each case also runs with no mode label, where pruneguard does nothing and the failure has to show.
"""

import pytest

from lab import verdicts
from lab.api import address
from lab.lab import unique
from lab.scenarios import records
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.chartparts import crd, deployment, hook, job, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import exists, live, wait_until_gone
from lab.scenarios.operators.applied_operator import applied_operator, set_mode, slow_down
from lab.scenarios.protection import claim_manifest, is_intact, protect
from lab.standins import referring
from lab.standins.metadata import is_deleting
from lab.wait import wait_for
from tests.support.cli import pruneguard, report, target

pytestmark = pytest.mark.overlap
GUARDED = pytest.mark.parametrize("mode", ["enforce", pytest.param(None, marks=pytest.mark.twin)])


def is_lost(lab, obj):
    found = lab.api.get(*address(obj))
    return found is None or is_deleting(found)


def no_deferral_is_left(lab, namespace):
    wait_for(lambda: not records.deferrals(lab, namespace), "the deferrals to end")


@GUARDED
def test_an_uninstalled_operator_keeps_the_settings_that_it_reads_through_the_api(lab, guard, keep, mode):
    operator, home = keep(applied_operator(lab)), lab.namespace("ops")
    settings, parts = (
        manifest("v1", "ConfigMap", "settings", home),
        operator.controller(home, READS="settings"),
    )
    parts[1]["rules"].append(rule("", "configmaps", "get"))
    release = keep(Release(lab, 4, "operator", home, [settings, *parts]))
    release.install()
    widget = operator.finalized(home)
    set_mode(lab, home, mode)
    slow_down(lab, widget, True)
    lab.api.delete(*address(widget))
    if mode:
        verdicts.wait_for_verdict(lab, parts[-1], "deny")

    release.uninstall()

    assert exists(lab, settings) == bool(mode)
    if mode:
        slow_down(lab, widget, False)
        wait_until_gone(lab, widget, *release.manifests)
        no_deferral_is_left(lab, home)
    else:
        wait_for(lambda: not release.pods(), "the operator to stop")
        slow_down(lab, widget, False)
        assert live(lab, widget)["metadata"]["finalizers"]


@GUARDED
def test_a_namespace_keeps_a_secret_that_no_field_names_until_the_finalizer_is_done(lab, guard, keep, mode):
    operator, home = keep(applied_operator(lab)), lab.namespace("tenant", mode)
    login, namespace = manifest("v1", "Secret", "login", home), manifest("v1", "Namespace", home)

    def reads_login(api, _):
        return exists(lab, login)

    keep(referring.finalizing(lab.api, f"{operator.kind}.{operator.group}", operator.finalizer, reads_login))
    lab.api.create(login)
    widget = operator.finalized(home)
    slow_down(lab, widget, True)

    assert not verdicts.delete(lab, namespace).denial

    if mode:
        assert (
            "its finalizer may read"
            in wait_for(lambda: verdicts.events(lab, login, "DeleteDenied"), "a denial", 60)[0]["message"]
        )
        assert f"Secret {home}/login" in str(report(lab, "why", *target(namespace))["causes"])
        slow_down(lab, widget, False)
        wait_until_gone(lab, namespace)
    else:
        wait_until_gone(lab, login)
        slow_down(lab, widget, False)
        assert live(lab, widget)["metadata"]["finalizers"]


@GUARDED
def test_a_clusters_chart_is_left_to_cluster_api(lab, guard, keep, mode):
    cluster = WorkloadCluster(lab, lab.namespace("org"), unique("prod"), provider="azure")
    cluster.create_prerequisites()
    release = keep(Release(lab, 3, "cluster", cluster.namespace, cluster.manifests))
    release.install()
    cluster.wait_until_running()
    set_mode(lab, cluster.namespace, mode)
    cluster.hold()
    if mode:
        verdicts.wait_for_verdict(lab, cluster.certificates[0], "deny")

    release.uninstall()

    assert is_lost(lab, cluster.infrastructure) == (not mode)
    assert cluster.machines()
    cluster.release()
    if mode:
        cluster.wait_until_gone()
        assert cluster.in_cloud() == []
        no_deferral_is_left(lab, cluster.namespace)


@GUARDED
def test_an_upgrade_to_an_existing_claim_keeps_the_claim(lab, guard, keep, mode):
    home = lab.namespace("tenant")
    claim = claim_manifest(lab, "data", home)
    app = deployment("app", home, pod_spec(mounts=[claim]))
    release = keep(Release(lab, 4, "app", home, [claim, app]))
    release.install()
    before = live(lab, claim)
    set_mode(lab, home, mode)
    if mode:
        verdicts.wait_for_verdict(lab, claim, "warn")

    upgrade = release.upgrade([app])

    assert is_intact(lab, before) == bool(mode)
    assert ("that workload still mounts" in upgrade.stderr) == bool(mode)


@GUARDED
@pytest.mark.parametrize("to", ["crds/", "a release"])
def test_crds_that_move_keep_their_instances(lab, guard, keep, mode, to):
    home, kind = lab.namespace("tenant", mode), unique("Note").replace("-", "")
    definition, settings = crd(kind, "moving.example.com"), manifest("v1", "ConfigMap", "settings", home)
    release = keep(Release(lab, 4, "operator", home, [definition, settings]))
    release.install()
    wait_for(lambda: lab.api.discovery.serves(f"{kind}.moving.example.com"), "the kind")
    note = lab.api.create(manifest("moving.example.com/v1", kind, "one", home))
    if to == "crds/":
        release.crds = [definition]
    else:
        keep(Release(lab, 4, "crds", home, [definition])).install("--take-ownership")
    for label, verdict in (("true", "deny"), (None, "allow")) if mode else ():  # until the server has seen it
        protect(lab, note, label)
        verdicts.wait_for_verdict(lab, definition, verdict)

    release.upgrade([settings])

    assert is_lost(lab, definition) == (not mode)
    assert not mode or is_intact(lab, note)
    if mode and to == "crds/":
        confirmed = pruneguard(lab, "confirm", *target(definition), "--reason=meant", "--yes")
        assert f"{kind} {home}/one rests on" in " ".join(confirmed.stdout.split())
        wait_until_gone(lab, definition)


@GUARDED
def test_a_hook_job_that_never_got_a_pod_does_not_block_the_next_install(lab, guard, keep, mode):
    home = lab.namespace("tenant", mode)
    migrate = hook(
        job("migrate", home, pod_spec("missing", script="true")), "pre-install", policy="hook-succeeded"
    )
    release = keep(Release(lab, 3, "app", home, [migrate]))
    assert release.install("--timeout=2s", check=False).returncode
    release.uninstall()
    mended = hook(job("migrate", home, pod_spec(script="true")), "pre-install", policy="hook-succeeded")

    again = keep(Release(lab, 3, "app", home, [mended])).install(check=False)

    assert (again.returncode == 0, "already exists" in again.stderr) == (bool(mode), not mode), again.stderr
