"""What a program sees while it runs in a container's place."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lab.api import Api, Object
from lab.lab import Lab
from lab.sandbox import Child
from lab.standins.kubelet.podconfig import expand

KILLED = 137


@dataclass
class Container:
    """One run of a container: its Pod, its variables, its token and its log."""

    lab: Lab
    pod: Object
    spec: Object
    env: dict[str, str]
    # Bound to the Pod, so it fails once the Pod or its ServiceAccount has gone. Empty if none is mounted.
    token: str
    # Set when the Pod is to end.
    stopping: threading.Event
    set_ready: Callable[[bool], None]
    children: list[Child] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return str(self.pod["metadata"]["namespace"])

    @property
    def command(self) -> list[str]:
        """The command and its arguments, with variables expanded."""
        return [expand(word, self.env) for word in self.spec.get("command", []) + self.spec.get("args", [])]

    @property
    def api(self) -> Api:
        return self.lab.api.with_token(self.token)

    def log(self, line: str) -> None:
        self.lines.append(f"{line}\n")

    def output(self) -> str:
        return "".join(self.lines + [child.stdout + child.stderr for child in self.children])

    def run_until_stopped(self) -> int:
        self.set_ready(True)
        self.stopping.wait()
        return 0

    def run(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        probe: Callable[[], bool] = lambda: True,
    ) -> int:
        """Run a process with the container's variables and the Pod's token, until it or the Pod ends."""
        kubeconfig = self.lab.kubeconfig_for(self.token or "none", self.namespace)
        # The lab's variables win, so that no manifest can point a process at other settings.
        variables = self.env | self.lab.sandbox.env | {"KUBECONFIG": str(kubeconfig), **(env or {})}
        child = self.lab.sandbox.start(command, env=variables)
        self.children.append(child)
        try:
            while child.returncode is None and not self.stopping.wait(0.1):
                self.set_ready(probe())
        finally:
            code = child.stop(self.pod["spec"].get("terminationGracePeriodSeconds", 30))
        return code if code >= 0 else 128 - code


# A program returns its exit status, and must do so soon after `stopping` is set.
Program = Callable[[Container], int]
