"""A refused delete that the Flux Operator does not send again is reported, with a way out."""

from lab import verdicts
from lab.api import address
from lab.flux.operator import flux_operator
from lab.scenarios.objects import exists, live, secret, wait_until_gone
from lab.standins.fluxoperator import RESOURCE_SET
from lab.standins.kustomize import inventory
from lab.standins.metadata import manifest
from lab.traffic import bare_cluster
from lab.wait import wait_for
from tests.support.cli import report


def reported_command(lab, about, needed, reason):
    """The command that finishes the delete, as both `status` and the Event with that reason give it."""

    def messages():
        events = verdicts.events(lab, about, "DeletePending")
        return [one["message"] for one in events if reason in one["message"]]

    *_, command = verdicts.commands_in(wait_for(messages, f"an Event with {reason!r}")[0])
    status = report(lab, "status", "-n", needed["metadata"]["namespace"])
    [pending] = status["pending"]
    assert (status["exit"], pending["state"], pending["command"]) == (1, "left", command)
    return command


def test_a_delete_that_a_resource_set_has_left(lab, guard):
    home = lab.namespace("tenant", "enforce")
    needed = secret("prod-ca", home)
    with flux_operator(lab):
        root = lab.api.create(manifest(RESOURCE_SET, "tenant", home, spec={"resources": [needed]}))
        wait_for(lambda: inventory(live(lab, root)), "the set to be applied")
    # The need comes after the set's delete, which would be refused otherwise.
    lab.api.delete(*address(root))
    cluster = lab.api.create(bare_cluster("prod", home))
    verdicts.wait_for_verdict(lab, needed, "deny")

    with flux_operator(lab):
        wait_until_gone(lab, root)

    lab.api.delete(*address(cluster))
    verdicts.paste(lab, reported_command(lab, needed, needed, "has gone.\n"))
    assert not exists(lab, needed)
