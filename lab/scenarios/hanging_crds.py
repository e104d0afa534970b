"""CRDs whose objects cannot be listed, because their conversion webhook never answers."""

import base64
import contextlib
import socket
from collections.abc import Iterator

from lab.api import Object, address
from lab.lab import Lab
from lab.scenarios.helm.chartparts import crd
from lab.standins.metadata import manifest

GROUP = "hanging.example.com"


@contextlib.contextmanager
def hanging_crds(lab: Lab, count: int) -> Iterator[list[Object]]:
    """Each CRD has one object, which is stored in an old version. Use a lab of its own: the CRDs stay."""
    definitions = [crd(f"Hanging{number}", GROUP, "v1beta1") for number in range(count)]
    lab.install_crds(definitions)
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as silent:
        client = {
            "url": f"https://127.0.0.1:{silent.getsockname()[1]}/convert",
            "caBundle": base64.b64encode(lab.control_plane.ca.read_bytes()).decode(),
        }
        webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
        for definition in definitions:
            spec = definition["spec"]
            lab.api.create(manifest(f"{GROUP}/v1beta1/{spec['names']['kind']}", "one", "default"))
            [old] = spec["versions"]
            versions = [old | {"name": "v1"}, old | {"storage": False}]
            change = {"versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}}
            lab.api.patch(*address(definition), {"spec": change})
        yield definitions
