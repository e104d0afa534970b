"""Whoever removes pruneguard is told what only it keeps, and what it leaves behind."""

from lab import verdicts
from lab.scenarios.database import disk_claim, fill, wait_until_destroyed, wait_until_kept
from lab.scenarios.protection import bound_claim, lose_owner
from lab.standins.metadata import manifest
from lab.standins.provisioner import Provisioner
from lab.wait import wait_for
from tests.support.cli import pruneguard


def test_retire_and_the_delete_of_its_namespace_name_a_claim_whose_owner_has_gone(lab, guard, tenant):
    data = bound_claim(lab, "data", tenant)
    verdicts.wait_for_verdict(lab, data, "deny")
    lose_owner(lab, data)
    verdicts.wait_for_event(lab, data, "DeleteDenied")
    named = f"PersistentVolumeClaim {tenant}/data (10Gi): the data on its volume."

    warned = verdicts.ask(lab, manifest("v1/Namespace", "pruneguard-system"))
    declined = pruneguard(lab, "retire")

    assert named in warned.text
    assert (declined.exit_code, named in declined.stdout) == (1, True)
    assert "remove its ownerReferences" in declined.stdout

    guard.kill()
    (off_switch,) = (one for one in verdicts.commands_in("\n".join(warned.warnings)) if "webhook" in one)
    assert verdicts.fails_closed(lab, data)
    verdicts.paste(lab, off_switch)
    wait_for(lambda: not verdicts.fails_closed(lab, manifest("v1/Namespace", tenant)), "the webhooks to go")


def test_retire_keeps_the_volume_of_such_a_claim_and_says_how_to_free_it(lab, start_guard, tenant):
    start_guard()
    claim = lab.api.create(disk_claim(lab, "data", tenant))
    volume, data = fill(lab, claim)
    verdicts.wait_for_verdict(lab, claim, "deny")
    lose_owner(lab, claim)
    verdicts.wait_for_event(lab, claim, "DeleteDenied")

    said = pruneguard(lab, "retire", "--yes").stdout

    assert f"volume {volume} (10Gi) of PersistentVolumeClaim {tenant}/data is kept" in said
    wait_until_kept(lab, volume)
    assert Provisioner.of(lab).disks[volume] == data
    verdicts.paste(lab, next(one for one in verdicts.commands_in(said) if volume in one))
    wait_until_destroyed(lab, volume)
