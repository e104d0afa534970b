"""A Pod's status as the kubelet reports it, which the Job and ReplicaSet controllers and Helm go by."""

import datetime

from lab.api import Object


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class ContainerStatus:
    """The state of one container, as it appears in its Pod's status."""

    def __init__(self, spec: Object) -> None:
        self.spec = spec
        self.state: Object = {"waiting": {"reason": "ContainerCreating"}}
        self.ready = False
        self.restarts = 0
        self.started = ""

    @property
    def succeeded(self) -> bool:
        return bool(self.state.get("terminated", {}).get("exitCode") == 0)

    def start(self) -> None:
        self.restarts += bool(self.started)
        self.started = now()
        self.state = {"running": {"startedAt": self.started}}

    def finish(self, code: int) -> None:
        self.ready = False
        times = {"startedAt": self.started, "finishedAt": now()}
        self.state = {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", **times}}

    def back_off(self) -> None:
        self.state = {"waiting": {"reason": "CrashLoopBackOff"}}

    def as_object(self) -> Object:
        return {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "ready": self.ready,
            "restartCount": self.restarts,
            "state": self.state,
        }


def pod_status(
    init: list[ContainerStatus], main: list[ContainerStatus], *, started: str, ended: bool
) -> Object:
    if ended:
        phase = "Succeeded" if all(status.succeeded for status in main) else "Failed"
    else:
        phase = "Running" if all(status.started for status in main) else "Pending"
    ready = all(status.ready for status in main)
    conditions = {
        "PodScheduled": True,
        "Initialized": all(status.succeeded for status in init),
        "ContainersReady": ready,
        "Ready": ready,
    }
    return {
        "phase": phase,
        "startTime": started,
        "conditions": [
            {"type": name, "status": str(holds), "lastTransitionTime": started}
            for name, holds in conditions.items()
        ],
        "initContainerStatuses": [status.as_object() for status in init],
        "containerStatuses": [status.as_object() for status in main],
    }
