"""Machines and MachinePools, which use the cluster's kubeconfig and credentials as Cluster API v1.13 does."""

import time
from datetime import datetime

from lab.api import Object
from lab.standins.clusterapi.providers import log_in
from lab.standins.clusterapi.state import GROUP, ClusterState, Missing
from lab.standins.metadata import (
    add_finalizer,
    adopt,
    create_owned,
    has_finalizer,
    is_deleting,
    manifest,
    remove_finalizer,
    report,
)

_NO_DRAIN = f"machine.{GROUP}/exclude-node-draining"
_DEFAULT_NODE_DELETION_SECONDS = 10


def create(state: ClusterState, owner: Object, spec: Object, labels: dict[str, str], name: str) -> None:
    """Make a Machine, and the bootstrap Secret that goes when it does."""
    spec = spec | {"clusterName": state.name, "bootstrap": {"dataSecretName": name}}
    machine = manifest(f"{state.cluster['apiVersion']}/Machine", name, state.namespace, spec=spec)
    machine["metadata"]["finalizers"] = [f"machine.{GROUP}"]
    machine = create_owned(state.api, machine, owner, state.labels | labels)
    create_owned(state.api, state.secret(name), machine, state.labels)


def reconcile(state: ClusterState, machine: Object) -> None:
    """Reconcile a Machine or a MachinePool."""
    is_pool = machine["kind"] == "MachinePool"
    finalizer = f"{machine['kind'].lower()}.{GROUP}"
    resource = f"{'scaling group' if is_pool else 'instance'} {machine['metadata']['name']}"
    if not is_deleting(machine):
        if is_pool:
            adopt(state.api, machine, state.cluster, state.labels, controller=False)
        add_finalizer(state.api, machine, finalizer)
        if resource not in state.cloud.running(state.key):
            log_in(state)
            state.cloud.start(state.key, resource)
    elif has_finalizer(machine, finalizer):
        # A pool is never drained, and neither is a Machine whose whole Cluster is going.
        drains = not (is_pool or is_deleting(state.cluster))
        try:
            if drains and _NO_DRAIN not in machine["metadata"].get("annotations", {}):
                _connect(state)
            if state.draining:
                reason = "DrainingNode" if drains else "WaitingForInfrastructureDeletion"
                report(state.api, machine, "Deleting", True, reason, "Not finished yet")
                return
            log_in(state)
            state.cloud.stop(state.key, resource)
            if (is_pool or drains) and not _has_given_up_on_nodes(machine):
                _connect(state)  # to delete the Nodes
        except Missing as error:
            report(state.api, machine, "Deleting", True, "InternalError", error.message)
            raise
        remove_finalizer(state.api, machine, finalizer)


def _connect(state: ClusterState) -> None:
    state.need("Secret", f"{state.name}-kubeconfig", state.namespace)


def _has_given_up_on_nodes(machine: Object) -> bool:
    """Whether the timeout for deleting its Nodes has passed. A timeout of 0 never does."""
    spec = machine["spec"].get("template", machine)["spec"]
    seconds = spec.get("deletion", {}).get("nodeDeletionTimeoutSeconds", _DEFAULT_NODE_DELETION_SECONDS)
    if v1beta1 := spec.get("nodeDeletionTimeout"):
        seconds = int(v1beta1.removesuffix("s"))
    deleted_at = datetime.fromisoformat(machine["metadata"]["deletionTimestamp"]).timestamp()
    return bool(seconds) and time.time() > deleted_at + seconds
