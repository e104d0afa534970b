"""What a person sees of a mass prune in the lab, and does about it."""

import shlex

from lab.flux.progress import events
from lab.wait import wait_for
from tests.support.cli import pruneguard, report


def wait_until_held(lab, root, taken):
    """The message of the Event on the root, once that has the whole count."""

    def said():
        held = (one["message"] for one in events(lab.api, root) if one["reason"] == "MassPruneHeld")
        return next((message for message in held if f"would prune {taken}" in message), None)

    return wait_for(said, f"an Event that it would prune {taken}", 60)


def confirm_as_advised(lab, message):
    program, *words = shlex.split(message.splitlines()[-1])
    assert program == "pruneguard"
    result = pruneguard(lab, *words, "--reason", "the shop has closed", "--yes")
    assert result.exit_code == 0, result.output
    return result.output


def wait_until_pending(lab, namespace, count):
    """Wait until that many pending deletes name the namespace."""

    def are_stored():
        records = lab.api.list("ConfigMap", "pruneguard-system", labels="pruneguard.io/record=refusal")
        return sum(namespace in one["data"]["record"] for one in records) == count

    wait_for(are_stored, f"{count} pending deletes", 60)


def held_by_status(lab, namespace):
    return [one["message"] for one in report(lab, "status", "-n", namespace)["massPrunes"]]
