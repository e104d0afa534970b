"""An upgrade or an uninstall that would destroy something protected changes nothing."""

import pytest

from lab import verdicts
from lab.scenarios.helm.chartparts import hook
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import exists, live, secret, wait_until_gone
from lab.scenarios.protection import claim_manifest, is_intact, protect, wait_until_bound
from lab.standins.metadata import manifest


@pytest.fixture
def install(lab, guard, tenant):
    def install(helm, *others):
        data, settings = claim_manifest(lab, "data", tenant), secret("settings", tenant)
        release = Release(lab, helm, "db", tenant, [data, settings, *others])
        release.install()
        objects = [wait_until_bound(lab, data), live(lab, settings)]
        verdicts.wait_for_verdict(lab, data, "deny")
        return release, objects

    return install


def test_an_upgrade_and_an_uninstall_leave_the_release_whole_until_the_loss_is_confirmed(
    lab, tenant, install
):
    release, objects = install(3)
    added = secret("added", tenant)

    upgrade = release.upgrade([release.manifests[1], added], check=False)

    assert (
        f"upgrading Helm release {tenant}/db would destroy 1 PersistentVolumeClaim (10Gi)" in upgrade.stderr
    )
    assert (upgrade.returncode, release.status(), exists(lab, added)) == (1, "deployed", False)

    uninstall = release.uninstall(check=False)

    assert uninstall.returncode == 1
    assert all(is_intact(lab, obj) for obj in objects)
    roll_back, confirm = verdicts.commands_in(uninstall.stderr)
    verdicts.paste(lab, roll_back, helm=3)
    assert release.status() == "deployed"
    assert all(is_intact(lab, obj) for obj in objects)

    verdicts.paste(lab, f"{confirm} --reason 'it has moved' --yes")
    release.uninstall()
    wait_until_gone(lab, *objects)


def test_a_refused_uninstall_runs_no_hook_and_a_confirmed_upgrade_goes_through(lab, tenant, install):
    farewell = hook(manifest("v1/ConfigMap", "farewell", tenant), "pre-delete")
    release, (data, settings) = install(4, farewell)

    uninstall = release.uninstall(check=False)

    assert "would destroy 1 PersistentVolumeClaim" in uninstall.stderr
    assert not exists(lab, farewell)
    verdicts.paste(lab, verdicts.commands_in(uninstall.stderr)[0])

    (confirm,) = verdicts.commands_in(release.upgrade(release.manifests[1:], check=False).stderr)
    assert (release.status(), is_intact(lab, data)) == ("deployed", True)
    verdicts.paste(lab, f"{confirm} --reason 'it has moved' --yes")
    release.upgrade()
    wait_until_gone(lab, data)
    assert is_intact(lab, settings)


def test_without_the_label_an_uninstall_warns_and_the_claim_goes(lab, home, install):
    release, (data, _) = install(3)
    protect(lab, home, None)
    verdicts.wait_for_verdict(lab, data, "warn")

    assert "this takes PersistentVolumeClaim" in release.uninstall().stderr

    wait_until_gone(lab, data)
