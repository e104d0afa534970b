"""An Application's `operation`: when Argo CD starts one by itself, and how it retries one that has failed."""

import datetime
import re

from lab.api import Object
from lab.argocd.objects import automated, compared_revision, has_attempted, listed, operation_state
from lab.standins.metadata import timestamp

_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}
# Upstream's first retry comes after 10 s, and each further one after twice as long.
_DEFAULT_BACKOFF = {"duration": "200ms", "factor": 1}


class SyncError(Exception):
    """Why an Application that is out of sync gets no automatic sync."""


def seconds_since_last_try(application: Object) -> float:
    finished = datetime.datetime.fromisoformat(operation_state(application)["finishedAt"])
    return (datetime.datetime.now(datetime.UTC) - finished).total_seconds()


def automatic(application: Object) -> Object | None:
    """The operation for an Application with drift. A revision is tried once, and then only healed."""
    policy, spec, revision = automated(application) or {}, application["spec"], compared_revision(application)
    request: Object = {"revision": revision, "source": spec["source"]}
    request |= {"prune": True} if policy.get("prune") else {}
    request |= {"syncOptions": options} if (options := spec["syncPolicy"].get("syncOptions")) else {}
    if has_attempted(application):
        last = operation_state(application)
        if last["phase"] != "Succeeded":
            raise SyncError(f"Failed last sync attempt to [{revision}]: {last['message']}")
        if not policy.get("selfHeal"):
            return None
        request["autoHealAttemptsCount"] = last["operation"]["sync"].get("autoHealAttemptsCount", 0) + 1
        request["resources"] = [
            {field: one[field] for field in ("group", "kind", "name") if field in one}
            for one in listed(application)
            if one.get("status") != "Synced"
        ]
    would_empty = policy.get("prune") and all(one.get("requiresPruning") for one in listed(application))
    if would_empty and not policy.get("allowEmpty"):
        raise SyncError(f"Skipping sync attempt to [{revision}]: auto-sync will wipe out all resources")
    retry = spec["syncPolicy"].get("retry", {"limit": 5})
    return {"sync": request, "initiatedBy": {"automated": True}, "retry": retry}


def healing_delay(application: Object, operation: Object) -> float:
    """The seconds left before an automatic sync may start. Only repeated healing has to wait."""
    earlier = operation["sync"].get("autoHealAttemptsCount", 1) - 1
    return min(2 * 3.0 ** (earlier - 1), 300) - seconds_since_last_try(application) if earlier else 0


def retry_delay(state: Object) -> float:
    backoff = state["operation"].get("retry", {}).get("backoff", _DEFAULT_BACKOFF)
    delay = _seconds(backoff.get("duration", "5s")) * backoff.get("factor", 2) ** state["retryCount"]
    return float(min(delay, _seconds(backoff.get("maxDuration", "3m"))))


def concluded(state: Object, phase: str, message: str) -> Object:
    """The state after a step. One that waits for a retry is `Running`, and has a `finishedAt`."""
    if phase == "Running":
        return state | {"message": message}
    retries, limit = state.get("retryCount", 0), state["operation"].get("retry", {}).get("limit", 0)
    ended = state | {"finishedAt": timestamp()}
    if phase != "Succeeded" and state["phase"] != "Terminating" and (retries < limit or limit < 0):
        return ended | {"retryCount": retries + 1, "message": f"{message}. Retrying attempt #{retries + 1}."}
    note = f" (retried {retries} times)." if retries and phase != "Succeeded" else ""
    return ended | {"phase": phase, "message": message + note}


def _seconds(duration: str) -> float:
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(r"([\d.]+)([a-z]*)", duration))
