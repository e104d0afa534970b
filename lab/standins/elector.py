"""Stands in for a Knative-style webhook, such as Sigstore's policy-controller, that elects leaders by Leases.

As with client-go's leader election, a Lease has no label or owner, is held as `<pod>_<uuid>`, is not released
on exit, and can be taken from another holder only once it has expired. The holder of the first Lease writes
the serving certificate into a Secret. A Pod is ready when that Secret is filled; until then its liveness
probe fails, and it is restarted.

The lab's own image takes `LEASES` (separated by commas), `CERTIFICATE_SECRET` and `LEASE_SECONDS`.
"""

import datetime
import functools
import itertools
import uuid
from collections.abc import Sequence

from lab.api import ApiError, Object
from lab.standins.kubelet.container import KILLED, Container, Program

IMAGE = "lab.invalid/elector"
_RETRY_SECONDS = 1
_RENEW_SECONDS = 5
_LIVENESS_FAILURES = 3


def _elect(container: Container, leases: Sequence[str], secret: str, duration: int = 60) -> int:
    identity = f"{container.pod['metadata']['name']}_{uuid.uuid4()}"
    serving = False
    for attempt in itertools.count(1):
        leads = [False]
        try:
            leads = [_acquire(container, name, identity, duration) for name in leases]
            serving = serving or _has_certificate(container, secret, write=leads[0])
        except ApiError as error:
            container.log(str(error))
        container.set_ready(serving)
        if not serving and attempt >= _LIVENESS_FAILURES:
            container.log("no serving certificate")
            return KILLED
        if container.stopping.wait(_RENEW_SECONDS if serving and all(leads) else _RETRY_SECONDS):
            break
    return 0


def _acquire(container: Container, name: str, identity: str, duration: int) -> bool:
    now = datetime.datetime.now(datetime.UTC)
    stamp = now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    claim: Object = {"holderIdentity": identity, "leaseDurationSeconds": duration, "renewTime": stamp}
    lease = container.api.get("Lease", name, container.namespace)
    if lease is None:
        header = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        metadata = {"name": name, "namespace": container.namespace}
        container.api.create({**header, "metadata": metadata, "spec": claim | {"acquireTime": stamp}})
        return True
    spec = lease["spec"]
    if (holder := spec.get("holderIdentity")) != identity:
        age = now - datetime.datetime.fromisoformat(spec.get("renewTime", stamp))
        if holder and age.total_seconds() < spec.get("leaseDurationSeconds", 0):
            container.log(f"Lease {name} is held by {holder}")
            return False
        claim |= {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
    container.api.update(lease | {"spec": spec | claim})
    return True


def _has_certificate(container: Container, name: str, *, write: bool) -> bool:
    secret = container.api.require("Secret", name, container.namespace)
    if write and not secret.get("data"):
        secret = container.api.update(secret | {"stringData": {"server-cert.pem": "stand-in"}})
    return bool(secret.get("data"))


def _elect_as_configured(container: Container) -> int:
    env = container.env
    return _elect(container, env["LEASES"].split(","), env["CERTIFICATE_SECRET"], int(env["LEASE_SECONDS"]))


def _sigstore(component: str, secret: str, *controllers: str) -> Program:
    leases = [f"{component}.{name}.00-of-01" for name in ("webhookcertificates", *controllers)]
    return functools.partial(_elect, leases=leases, secret=secret)


PROGRAMS: dict[str, Program] = {
    IMAGE: _elect_as_configured,
    # Nine Leases in all, as in the incident. Their names follow Knative's pattern, but are our own.
    "ghcr.io/sigstore/policy-controller/policy-webhook": _sigstore(
        "clusterimagepolicy",
        "policy-webhook-certs",
        *("defaultingwebhook", "validationwebhook", "conversionwebhook", "policies", "trustroots"),
    ),
    "ghcr.io/sigstore/policy-controller/policy-controller": _sigstore(
        "policy-controller", "webhook-certs", "mutating", "validating"
    ),
}
