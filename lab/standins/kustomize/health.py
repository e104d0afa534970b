"""Flux's health checks, reduced to the conventions that all kinds share, and to Deployments and CRDs."""

from lab.api import ApiError, Object
from lab.standins.kustomize.entries import Entry, Failure
from lab.standins.kustomize.target import Target
from lab.standins.metadata import condition, is_deleting
from lab.wait import wait_for


def wait_until_healthy(target: Target, entries: list[Entry], timeout: float) -> None:
    """Raises `Failure` after the timeout, or as soon as an object has stalled."""
    unhealthy: dict[Entry, str] = {}

    def is_decided() -> bool:
        states = {entry: _state(target.get(entry)) for entry in unhealthy or entries}
        unhealthy.clear()
        unhealthy.update({entry: state for entry, state in states.items() if state != "Current"})
        return not unhealthy or "Failed" in unhealthy.values()

    try:
        wait_for(is_decided, "health", timeout)
        verdict = "failed early due to stalled resources"
    except TimeoutError:
        verdict = "timeout waiting for"
    except ApiError as error:
        raise Failure(error.message) from error
    if unhealthy:
        raise Failure(f"{verdict}: [{', '.join(f'{e} status: {state!r}' for e, state in unhealthy.items())}]")


def _state(obj: Object | None) -> str:
    if obj is None:
        return "NotFound"
    if is_deleting(obj):
        return "Terminating"
    status, generation = obj.get("status", {}), obj["metadata"].get("generation")
    # A new CRD has `conditions: null`.
    obj = obj | {"status": {"conditions": status.get("conditions") or []}}
    if status.get("observedGeneration", generation) != generation or _holds(obj, "Reconciling"):
        return "InProgress"
    if _holds(obj, "Stalled"):
        return "Failed"
    if obj["kind"] == "CustomResourceDefinition":
        is_current = _holds(obj, "Established")
    elif obj["kind"] == "Deployment":
        is_current = status.get("availableReplicas", 0) == obj["spec"]["replicas"]
    else:
        is_current = _holds(obj, "Ready") or not condition(obj, "Ready")
    return "Current" if is_current else "InProgress"


def _holds(obj: Object, name: str) -> bool:
    return condition(obj, name).get("status") == "True"
