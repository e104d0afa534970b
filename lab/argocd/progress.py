"""Tells from an Application's or a set's status whether Argo CD still has work to do on it. It only reads."""

import datetime

from lab.api import Object
from lab.argocd.objects import (
    REFRESH,
    REFRESH_SET,
    annotation,
    compared_revision,
    has_attempted,
    has_drift_to_sync,
    listed,
    operation_state,
)
from lab.standins.metadata import condition, is_deleting

# For so long after a sync, drift is taken for a comparison that has not caught up.
_CATCHING_UP = datetime.timedelta(seconds=4)


def errors(application: Object) -> list[str]:
    conditions = application.get("status", {}).get("conditions", [])
    return [one["message"] for one in conditions if one["type"].endswith("Error")]


def is_at_rest(application: Object, revision: str | None) -> bool:
    """Whether it has done what it will with that revision. One that is being deleted may still be busy."""
    if is_deleting(application):
        return True
    if annotation(application, REFRESH) or "operation" in application:
        return False
    if not (compared := compared_revision(application)) or compared != revision:
        return bool(errors(application))
    if has_drift_to_sync(application) and not has_attempted(application):
        return any("wipe out" in message for message in errors(application))
    state = operation_state(application)
    unapplied = (
        one.get("status") == "OutOfSync" and not one.get("requiresPruning") for one in listed(application)
    )
    if state.get("phase") != "Succeeded" or not any(unapplied):
        return True
    finished = datetime.datetime.fromisoformat(state["finishedAt"])
    return datetime.datetime.now(datetime.UTC) > finished + _CATCHING_UP


def has_generated(application_set: Object) -> bool:
    failure = condition(application_set, "ErrorOccurred").get("status")
    is_done = failure == "False" and not annotation(application_set, REFRESH_SET)
    return is_done or failure == "True" or is_deleting(application_set)


def trouble(application: Object, revision: str | None) -> str:
    """Why an Application is not synced to that revision and healthy. Empty if it is."""
    status, state = application.get("status", {}), operation_state(application)
    sync, health = (status.get(field, {}).get("status", "Unknown") for field in ("sync", "health"))
    if is_deleting(application):
        return "; ".join(["Deleting", *errors(application)])
    if "operation" in application:
        return f"Syncing: {state.get('message', '')}"
    if (sync, health) != ("Synced", "Healthy"):
        return "; ".join([f"{sync}, {health}", *(errors(application) or [state.get("message", "")])])
    return "" if compared_revision(application) == revision else "At an earlier revision"
