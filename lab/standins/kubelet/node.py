"""Stands in for the scheduler and the kubelet of one Node.

As upstream, a Pod does not start without its Secrets, ConfigMaps and ServiceAccount token; containers restart
by policy; and a deleted Pod runs its preStop hooks, stops, gets a final phase and is then removed with no
grace. An image that has a registered program runs that. Otherwise a long-running container idles, and any
other runs its command (see `shell`).
"""

import re
from typing import ClassVar, Self

from lab.api import Object, address
from lab.lab import Lab
from lab.standins import elector, olm, operator
from lab.standins.kubelet.container import Program
from lab.standins.kubelet.podrun import FAIL, HOLD, LINGER, PodRun
from lab.standins.loop import Key, Loop, key_of

__all__ = ["FAIL", "HOLD", "LINGER", "NODE", "Kubelet"]

NODE = "lab"


class Kubelet:
    """Binds every new Pod to the lab's Node, and runs it. Get it with `Kubelet.of(lab)`."""

    _running: ClassVar[dict[Lab, "Kubelet"]] = {}

    @classmethod
    def of(cls, lab: Lab) -> "Kubelet":
        """The lab's one kubelet, which the first call starts."""
        if lab not in cls._running:
            cls._running[lab] = lab.cleanup.enter_context(cls(lab))
            lab.cleanup.callback(cls._running.pop, lab)
        return cls._running[lab]

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._api = lab.api
        self._programs: dict[str, Program] = {**olm.PROGRAMS, **operator.PROGRAMS, **elector.PROGRAMS}
        self._runs: dict[Key, PodRun] = {}
        self._runs_by_uid: dict[str, PodRun] = {}
        self._published: dict[Key, Object] = {}
        self._loop = Loop(lab.api, "Pod", self._reconcile, gone=self._forget)

    def __enter__(self) -> Self:
        # The Pod garbage collector removes Pods whose Node does not exist.
        metadata = {"name": NODE, "labels": {"kubernetes.io/os": "linux", "kubernetes.io/hostname": NODE}}
        self._api.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
        self._api.patch("Node", NODE, None, {"spec": {"taints": None}})
        self._api.patch_status("Node", NODE, None, {"conditions": [{"type": "Ready", "status": "True"}]})
        self._loop.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.__exit__()
        for run in self._runs_by_uid.values():
            run.abort()
        for run in self._runs_by_uid.values():
            run.join()

    def register(self, image: str, program: Program) -> None:
        """Run `program` in every container of this image that starts from now on, whatever its tag."""
        self._programs[_repository(image)] = program

    def logs(self, pod: Object) -> str:
        """What a Pod's containers have written, also after it has gone."""
        run = self._runs_by_uid.get(pod["metadata"]["uid"])
        return run.output() if run else ""

    def linger(self, pod: Object) -> None:
        """Keep a Pod terminating, once it is deleted, until it is released."""
        self._api.patch(*address(pod), {"metadata": {"annotations": {LINGER: "true"}}})

    def release(self, pod: Object) -> None:
        """Let a held Pod run its command, and a lingering one end."""
        self._api.patch(*address(pod), {"metadata": {"annotations": {HOLD: None, LINGER: None}}})

    def _reconcile(self, pod: Object) -> float | None:
        key, uid = key_of(pod), pod["metadata"]["uid"]
        deleted = "deletionTimestamp" in pod["metadata"]
        if key in self._runs and self._runs[key].pod["metadata"]["uid"] != uid:
            self._forget(key)
        if not pod["spec"].get("nodeName") and not deleted:
            if self._lacks_a_claim(pod):
                return 0.2
            binding = {"metadata": {"name": key[1], "uid": uid}, "target": {"kind": "Node", "name": NODE}}
            self._api.post(*address(pod), "binding", binding)
        # A Pod that names another Node has no kubelet.
        if pod["spec"].get("nodeName") != NODE:
            return None
        run = self._runs.get(key) or self._start(pod)
        run.pod = pod
        ending = deleted and not run.has(LINGER)
        if ending:
            run.terminate()
        ended, status = run.ended, run.status()
        if status != self._published.get(key):
            self._api.patch(*address(pod), {"metadata": {"uid": uid}, "status": status}, subresource="status")
            self._published[key] = status
        if ending and ended and pod["metadata"].get("deletionGracePeriodSeconds"):
            self._api.delete(*address(pod), grace=0, uid=uid)
        return None

    def _lacks_a_claim(self, pod: Object) -> bool:
        """The scheduler places no Pod whose claim is missing or terminating, so that holds no claim back."""
        sources = (volume.get("persistentVolumeClaim") for volume in pod["spec"].get("volumes", []))
        namespace = pod["metadata"]["namespace"]
        claims = (
            self._api.get("PersistentVolumeClaim", one["claimName"], namespace) for one in sources if one
        )
        return any(claim is None or "deletionTimestamp" in claim["metadata"] for claim in claims)

    def _start(self, pod: Object) -> PodRun:
        key = key_of(pod)
        run = PodRun(
            self._lab,
            pod,
            lambda image: self._programs.get(_repository(image)),
            lambda: self._loop.enqueue(key),
        )
        self._runs[key] = self._runs_by_uid[pod["metadata"]["uid"]] = run
        return run

    def _forget(self, key: Key) -> None:
        self._published.pop(key, None)
        if run := self._runs.pop(key, None):
            run.abort()


def _repository(image: str) -> str:
    return re.sub(r":[^/]*$", "", image.partition("@")[0])
