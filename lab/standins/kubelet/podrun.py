"""One Pod's life, as in the kubelet's pod worker: mount, run and restart the containers, stop."""

import dataclasses
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from lab.api import ApiError, Object
from lab.lab import Lab
from lab.standins.kubelet import podconfig
from lab.standins.kubelet.container import KILLED, Container, Program
from lab.standins.kubelet.podstatus import ContainerStatus, now, pod_status
from lab.standins.kubelet.shell import run_command
from lab.standins.loop import log
from lab.wait import retry_pause

# Annotations on a Pod. The last two act until they are removed.
FAIL = "lab.pruneguard.io/fail"  # Its containers exit with 1.
HOLD = "lab.pruneguard.io/hold"  # It is running, but its commands have not begun.
LINGER = "lab.pruneguard.io/linger"  # Once deleted it stays terminating, and its preStop has not begun.

T = TypeVar("T")


class PodRun:
    """One Pod, from its start until it has stopped."""

    def __init__(
        self, lab: Lab, pod: Object, find: Callable[[str], Program | None], changed: Callable[[], None]
    ) -> None:
        self.pod = pod
        self._lab = lab
        self._find = find
        self._changed = changed
        self._token = ""
        self._started = now()
        self._stopping = threading.Event()
        self._terminating = False
        self._ended = False
        self._containers: list[Container] = []
        self._init = [ContainerStatus(spec) for spec in pod["spec"].get("initContainers", [])]
        self._main = [ContainerStatus(spec) for spec in pod["spec"]["containers"]]
        self._thread = threading.Thread(target=self._live, name=pod["metadata"]["name"], daemon=True)
        self._thread.start()

    @property
    def ended(self) -> bool:
        return self._ended

    def status(self) -> Object:
        return pod_status(self._init, self._main, started=self._started, ended=self._ended)

    def output(self) -> str:
        return "".join(container.output() for container in self._containers)

    def has(self, annotation: str) -> bool:
        return annotation in self.pod["metadata"].get("annotations", {})

    def terminate(self) -> None:
        """Run the preStop hooks, then stop the containers."""
        if not self._terminating and not self._ended:
            self._terminating = True
            threading.Thread(target=self._run_pre_stop, daemon=True).start()

    def abort(self) -> None:
        self._stopping.set()

    def join(self) -> None:
        self._thread.join(30)

    def _live(self) -> None:
        try:
            if self._retry(self._mount, "FailedMount") and all(map(self._keep_running, self._init)):
                threads = [
                    threading.Thread(target=self._keep_running, args=[s], daemon=True) for s in self._main
                ]
                for thread in threads:
                    thread.start()
                for thread in threads:
                    thread.join()
        finally:
            self._ended = True
            self._changed()

    def _mount(self) -> bool:
        podconfig.check_volumes(self._lab.api, self.pod)
        if podconfig.mounts_token(self.pod):
            namespace, account = self.pod["metadata"]["namespace"], self.pod["spec"]["serviceAccountName"]
            self._token = self._lab.token(namespace, account, self.pod)
        return True

    def _retry(self, step: Callable[[], T], reason: str) -> T | None:
        reported, since = "", time.monotonic()
        while not self._stopping.is_set():
            try:
                return step()
            except (ApiError, podconfig.MissingConfig) as error:
                if str(error) != reported:
                    reported = str(error)
                    self._warn(reason, reported)
                self._stopping.wait(retry_pause(0.5, since))
        return None

    def _keep_running(self, status: ContainerStatus) -> bool:
        """Run a container as its restart policy says. True if it succeeded in the end."""
        policy = self.pod["spec"]["restartPolicy"]
        is_service = policy == "Always" and status in self._main
        while container := self._retry(lambda: self._create(status), "Failed"):
            self._containers.append(container)
            status.start()
            self._changed()
            code = self._execute(container, is_service)
            status.finish(code)
            if self._stopping.is_set() or policy == "Never" or (code == 0 and not is_service):
                return code == 0
            status.back_off()
            self._changed()
            # The real back-off starts at 10 s.
            self._stopping.wait(min(0.1 * 2 ** min(status.restarts, 6), 5))
        return False

    def _create(self, status: ContainerStatus) -> Container:
        def set_ready(ready: bool) -> None:
            if ready != status.ready:
                status.ready = ready
                self._changed()

        env = podconfig.environment(self._lab.api, self.pod, status.spec)
        return Container(self._lab, self.pod, status.spec, env, self._token, self._stopping, set_ready)

    def _execute(self, container: Container, is_service: bool) -> int:
        while self.has(HOLD):
            if self._stopping.wait(0.1):
                return KILLED
        if self.has(FAIL):
            return 1
        try:
            if program := self._find(container.spec["image"]):
                return program(container)
            return container.run_until_stopped() if is_service else run_command(container, container.command)
        except Exception as error:
            log.exception("program of Pod %s", self.pod["metadata"]["name"])
            container.log(repr(error))
            return 2

    def _run_pre_stop(self) -> None:
        try:
            for container in {c.spec["name"]: c for c in self._containers}.values():
                hook = container.spec.get("lifecycle", {}).get("preStop", {})
                self._stopping.wait(hook.get("sleep", {}).get("seconds", 0))
                session = dataclasses.replace(container, children=[], lines=[], set_ready=lambda _: None)
                if run_command(session, hook.get("exec", {}).get("command", [])):
                    self._warn("FailedPreStopHook", session.output())
        finally:
            self._stopping.set()

    def _warn(self, reason: str, message: str) -> None:
        metadata = self.pod["metadata"]
        involved = {field: metadata[field] for field in ("name", "namespace", "uid")}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": f"{metadata['name']}.", "namespace": metadata["namespace"]},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **involved},
            "source": {"component": "kubelet"},
            "type": "Warning",
            "reason": reason,
            "message": message,
        }
        try:
            self._lab.api.create(event)
        except ApiError as error:
            log.info("Pod %s: %s %s (no Event: %s)", metadata["name"], reason, message, error)
