"""Runs the chart's containers as processes, with their own arguments, variables, volumes and account."""

import json
import random
import ssl
import time
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from lab.api import Object
from lab.guard import EXECUTABLE
from lab.reviews import review_of
from lab.standins.kubelet.container import Container

_PROBE_SECONDS = 0.3
# A kubelet does not check a Pod's certificate. urllib3's default would load the system's CAs each time.
_UNVERIFIED = urllib3.util.create_urllib3_context(cert_reqs=ssl.CERT_NONE)


class Replica:
    """One of the chart's containers, from its start to its exit. A restart makes a new `Replica`."""

    def __init__(self, container: Container, api_url: str) -> None:
        self.container = container
        self.name: str = container.pod["metadata"]["name"]
        # The address comes from the Pod's UID, so it stays the same when the container restarts.
        octets = random.Random(container.pod["metadata"]["uid"]).sample(range(1, 255), 2)
        self.host = container.env["POD_IP"] = f"127.97.{octets[0]}.{octets[1]}"
        self.port: int = next((port["containerPort"] for port in container.spec.get("ports", [])), 0)
        self._api_url = api_url
        self._probed, self._ready = 0.0, False
        self._mounts = {
            mount["name"]: (mount["mountPath"], container.lab.sandbox.path(mount["name"]))
            for mount in container.spec["volumeMounts"]
        }

    @property
    def running(self) -> bool:
        return any(child.returncode is None for child in self.container.children)

    def run(self) -> int:
        container, lab = self.container, self.container.lab
        kubeconfig = lab.kubeconfig_for(container.token, container.namespace)
        kubeconfig.write_text(kubeconfig.read_text().replace(lab.control_plane.url, self._api_url))
        arguments = container.command
        self.sync_volumes()
        for path, folder in self._mounts.values():
            arguments = [argument.replace(path, str(folder)) for argument in arguments]
        return container.run([EXECUTABLE, *arguments], {"KUBECONFIG": str(kubeconfig)}, self._probe)

    def sync_volumes(self) -> None:
        """Write the mounted ConfigMaps out, which a kubelet does about once a minute."""
        for volume in self.container.pod["spec"]["volumes"]:
            if "configMap" in volume:
                name, folder = volume["configMap"]["name"], self._mounts[volume["name"]][1]
                source = self.container.lab.api.require("ConfigMap", name, self.container.namespace)
                folder.mkdir(exist_ok=True)
                for key, content in source.get("data", {}).items():
                    Path(folder, key).write_text(content)

    def kill(self) -> None:
        self.container.children[-1].kill()

    def logs(self, event: str) -> list[Object]:
        lines = (
            json.loads(line) for line in self.container.output().split("\n")[:-1] if line.startswith("{")
        )
        return [line for line in lines if line["event"] == event]

    def metric(self, name: str, /, **labels: str) -> float:
        families = text_string_to_metric_families(self._request("GET", "/metrics").data.decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def verdict(self, obj: Object) -> str:
        """This replica's `allow`, `warn` or `deny` on a dry run of deleting the object."""
        review = json.dumps(review_of("DELETE", old=obj, dryRun=True))
        response = self._request("POST", "/delete", review).json()["response"]
        return "deny" if not response["allowed"] else "warn" if "warnings" in response else "allow"

    def certificate(self) -> str:
        return ssl.get_server_certificate((self.host, self.port))

    def _probe(self) -> bool:
        probe = self.container.spec.get("readinessProbe")
        if probe and time.monotonic() - self._probed > _PROBE_SECONDS:
            try:
                self._ready = self._request("GET", probe["httpGet"]["path"]).status == 200
            except urllib3.exceptions.HTTPError:
                self._ready = False
            self._probed = time.monotonic()
        return self._ready

    def _request(self, method: str, path: str, body: str | None = None) -> urllib3.BaseHTTPResponse:
        # In a pool, urllib3 warns of a certificate that is not checked.
        connection = urllib3.connection.HTTPSConnection(
            self.host, self.port, ssl_context=_UNVERIFIED, timeout=10
        )
        try:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            return connection.getresponse()
        except OSError as error:
            raise urllib3.exceptions.HTTPError(str(error)) from error
        finally:
            connection.close()
