"""The lab: one control plane, and the clients that act on it."""

import contextlib
import secrets
from collections.abc import Iterable
from pathlib import Path
from subprocess import CompletedProcess

from lab.api import Api, Object
from lab.binaries import binary
from lab.controlplane.servers import ControlPlane
from lab.sandbox import Child, Sandbox
from lab.wait import wait_for

MODE_LABEL = "pruneguard.io/mode"

Result = CompletedProcess[str]


class CommandFailed(Exception):
    """A program has exited with a status other than 0."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"{' '.join(result.args)} exited with {result.returncode}:\n{result.stderr}")
        self.result = result


def unique(prefix: str) -> str:
    """A name that no other test in the shared lab has."""
    return f"{prefix}-{secrets.token_hex(3)}"


class Lab:
    """A control plane that runs inside a `with`. Whatever is put on `cleanup` is ended before it."""

    sandbox: Sandbox
    control_plane: ControlPlane
    api: Api
    kubeconfig: Path
    cleanup: contextlib.ExitStack

    def __init__(self, crds: Iterable[Object] = (), api_server_flags: Iterable[str] = ()) -> None:
        self._crds, self._api_server_flags = list(crds), list(api_server_flags)

    def __enter__(self) -> "Lab":
        with contextlib.ExitStack() as stack:
            self.sandbox = stack.enter_context(contextlib.closing(Sandbox()))
            self.control_plane = plane = ControlPlane(self.sandbox)
            self.api = stack.enter_context(contextlib.closing(plane.api))
            self.kubeconfig = plane.write_kubeconfig(Path(self.sandbox.env["KUBECONFIG"]), self.api.token)
            plane.start_etcd()
            plane.start_api_server(*self._api_server_flags)
            # The garbage collector looks for new kinds when it starts, and then only every 30 s.
            self._wait_until_served([self.api.create(crd) for crd in self._crds])
            plane.start_controllers()
            self.cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def install_crds(self, crds: Iterable[Object]) -> None:
        """Apply CRDs, and wait until they are served."""
        self._wait_until_served([self.api.apply(crd) for crd in crds])

    def _wait_until_served(self, crds: list[Object]) -> None:
        kinds = [
            f"{spec['group']}/{version['name']}/{spec['names']['kind']}"
            for spec in [crd["spec"] for crd in crds]
            for version in spec["versions"]
            if version["served"]
        ]
        wait_for(lambda: all(map(self.api.discovery.serves, kinds)), f"{', '.join(kinds)} to be served")

    def namespace(self, prefix: str, mode: str | None = None) -> str:
        """Create a Namespace that Pods can run in, and return its unique name."""
        name = unique(prefix)
        labels = {MODE_LABEL: mode} if mode else {}
        self.api.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        )
        wait_for(lambda: self.api.get("ServiceAccount", "default", name), f"the default account of {name}")
        return name

    def token(self, namespace: str, account: str, pod: Object | None = None) -> str:
        """A ServiceAccount's token. One that is bound to a Pod names it, and ends with it."""
        spec: Object = {"expirationSeconds": 86400}
        if pod:
            name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}
        answer = self.api.post("ServiceAccount", account, namespace, "token", {"spec": spec})
        return str(answer["status"]["token"])

    def kubeconfig_for(self, token: str, namespace: str = "default") -> Path:
        return self.control_plane.write_kubeconfig(self.sandbox.path("kubeconfig"), token, namespace)

    def run(
        self,
        *command: str | Path,
        input: str | None = None,  # noqa: A002 (as in subprocess.run)
        check: bool = True,
        timeout: float = 120,
    ) -> Result:
        """Run any program, with the lab as its only cluster."""
        result = self.sandbox.start(command, stdin=input).wait(timeout)
        if check and result.returncode:
            raise CommandFailed(result)
        return result

    def kubectl(self, *args: str | Path, input: str | None = None, check: bool = True) -> Result:  # noqa: A002
        return self.run(binary("kubectl"), *args, input=input, check=check)

    def helm(self, version: int, *args: str | Path, check: bool = True) -> Result:
        return self.run(binary(f"helm{version}"), *args, check=check)

    def start_helm(self, version: int, *args: str | Path) -> Child:
        """Like `helm`, in the background."""
        return self.sandbox.start([binary(f"helm{version}"), *args])
