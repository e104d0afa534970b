"""Runs the Flux Operator, as a stand-in or as the real program."""

import contextlib
from collections.abc import Iterator

from lab.flux import programs
from lab.flux.objects import HOME
from lab.lab import Lab
from lab.standins.fluxoperator import NAME, FluxOperator
from lab.standins.metadata import manifest

_RBAC = "rbac.authorization.k8s.io"
# Without the first it exits. Without the second it posts Events to notification-controller.
_ENVIRONMENT = {"GODEBUG": "fips140=on", "NOTIFICATIONS_DISABLED": "true"}


@contextlib.contextmanager
def flux_operator(lab: Lab, *, real: bool = False) -> Iterator[None]:
    """It has no shards, so only one may run at a time. As upstream's, its account is an administrator."""
    account = manifest("v1/ServiceAccount", NAME, HOME)
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", **account["metadata"]}]
    binding = manifest(f"{_RBAC}/v1/ClusterRoleBinding", NAME, roleRef=role, subjects=subjects)
    for obj in (manifest("v1/Namespace", HOME), account, binding):
        lab.api.apply(obj)
    with _program(lab) if real else FluxOperator(lab):
        yield


def _program(lab: Lab) -> contextlib.AbstractContextManager[None]:
    flags = {
        "enable-leader-election": "false",
        "web-server-port": 0,
        "storage-path": programs.program(NAME).with_name(f"{NAME}-data"),
        "min-retry-delay": "50ms",
        "max-retry-delay": "1s",
    }
    return programs.started(lab, NAME, NAME, flags, _ENVIRONMENT)
