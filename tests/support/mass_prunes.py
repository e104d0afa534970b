"""What a person sees of a mass prune in the lab, and does about it."""

import shlex

from lab.api import address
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


def _pending(lab):
    records = lab.api.list("ConfigMap", "pruneguard-system", labels="pruneguard.io/record=refusal")
    return " ".join(one["data"]["record"] for one in records)


def wait_until_sent(lab, objects):
    """Wait until each object has a pending delete, unless it was among the first two and has gone."""

    def are_sent():
        found, pending = filter(None, (lab.api.get(*address(obj)) for obj in objects)), _pending(lab)
        return all(one["metadata"]["uid"] in pending for one in found)

    wait_for(are_sent, "all the prunes to be sent", 60)


def wait_until_nothing_is_pending(lab, namespace):
    wait_for(lambda: namespace not in _pending(lab), "the pending deletes to end", 60)


def held_by_status(lab, namespace):
    return [one["message"] for one in report(lab, "status", "-n", namespace)["massPrunes"]]
