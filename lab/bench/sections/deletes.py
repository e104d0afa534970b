"""Real deletes through the API server, with each server as the webhook of one namespace."""

import base64
import time
from collections.abc import Iterator
from statistics import median

from lab.api import ApiError, Object
from lab.bench import fleet
from lab.bench.loading import just, load
from lab.bench.report import InvalidRun, Row, ms, ratio
from lab.bench.rivals import FLOOR, OPA, OURS, start_floor, start_opa
from lab.bench.scale import Scale
from lab.bench.usage import wait_until_quiet
from lab.bench.wrk import padded
from lab.guard import Guard
from lab.lab import MODE_LABEL, Lab
from lab.standins.metadata import manifest
from lab.wait import wait_for

CLUSTERS = 100
DELETES = 600
NONE = "no webhook"
_HOMES = {name: fleet.org_name(number) for number, name in enumerate((OURS, OPA, FLOOR, NONE))}
_CONFIGURATION = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration"
_REVIEWS = "pruneguard_reviews_total"


def measure(lab: Lab, scale: Scale) -> Iterator[Row]:
    lab.control_plane.stop_controllers()
    load(lab, map(fleet.org, range(scale.of(CLUSTERS, len(_HOMES)))))
    count = scale.of(DELETES)
    names = [f"victim-{number}" for number in range(2 * count)]
    victims = (manifest("v1/Secret", name, home) for home in _HOMES.values() for name in names)
    load(lab, (just(padded(victim, 6_000)) for victim in victims))
    for name in (OPA, FLOOR, NONE):
        lab.api.patch("Namespace", _HOMES[name], None, {"metadata": {"labels": {MODE_LABEL: None}}})
    with Guard(lab) as guard:
        _register(lab, {OPA: start_opa(lab), FLOOR: start_floor(lab)})
        for name in (OURS, OPA):
            wait_for(lambda: _refuses(lab, name), f"{name} to refuse a delete")  # noqa: B023
        wait_until_quiet(guard)

        # This also warms up each server and its connections.
        calls = {}
        for name, home in _HOMES.items():
            before = guard.metric(_REVIEWS)
            for victim in names[count:]:
                _timed_delete(lab, victim, home)
            calls[name] = guard.metric(_REVIEWS) - before
        if calls[OURS] != count:
            raise InvalidRun(f"pruneguard reviewed {calls[OURS]:.0f} of {count} guarded deletes")

        times: dict[str, list[float]] = {name: [] for name in _HOMES}
        for name in scale.turns(DELETES, list(_HOMES)):
            times[name].append(_timed_delete(lab, names[len(times[name])], _HOMES[name]))
    p50 = {name: median(seconds) for name, seconds in times.items()}
    yield Row(
        "`DELETE` of a 6 KB Secret through the API server, p50",
        "no slower than with OPA as the webhook",
        f"{ms(p50[OURS])}: {ratio(p50[OURS], p50[OPA])} OPA's ({ms(p50[OPA])}); "
        f"{ms(p50[FLOOR])} with the floor, {ms(p50[NONE])} with no webhook",
        p50[OURS] <= p50[OPA],
    )
    yield Row(
        "a delete in a namespace that nothing opted-in depends on",
        "no call to the webhook",
        f"{calls[NONE]:.0f} calls for {count} deletes; {calls[OURS]:.0f} in a guarded namespace",
        calls[NONE] == 0,
    )


def _register(lab: Lab, urls: dict[str, str]) -> None:
    """Register a rival under pruneguard's own rules and conditions, so that only the server differs."""
    ours = lab.api.require(_CONFIGURATION, "pruneguard")["webhooks"]
    [model] = [webhook for webhook in ours if webhook["name"] == "labelled.delete.pruneguard.io"]
    authority = base64.b64encode(lab.control_plane.ca.read_bytes()).decode()
    webhooks: list[Object] = [
        model
        | {
            "name": f"{_HOMES[name]}.bench.example",
            "clientConfig": {"url": url, "caBundle": authority},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": _HOMES[name]}},
            "failurePolicy": "Fail",
        }
        for name, url in urls.items()
    ]
    lab.api.create(manifest(_CONFIGURATION, "rivals", webhooks=webhooks))


def _refuses(lab: Lab, name: str) -> bool:
    try:
        lab.api.delete("Secret", fleet.NEEDED, _HOMES[name], dry_run=True)
    except ApiError as error:
        if error.code != 403:
            raise
        return True
    return False


def _timed_delete(lab: Lab, name: str, namespace: str) -> float:
    started = time.perf_counter()
    deleted = lab.api.delete("Secret", name, namespace)
    seconds = time.perf_counter() - started
    if not deleted or lab.api.warnings:
        raise InvalidRun(f"Secret {namespace}/{name} was not plainly deleted: {lab.api.warnings}")
    return seconds
