"""Machines and MachinePools, which cannot finish without the cluster's kubeconfig and credentials."""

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
        try:
            state.need("Secret", f"{state.name}-kubeconfig", state.namespace)
            if state.draining:
                report(state.api, machine, "Deleting", True, "DrainingNode", "Draining")
                return
            log_in(state)
        except Missing as error:
            report(state.api, machine, "Deleting", True, "InternalError", error.message)
            raise
        state.cloud.stop(state.key, resource)
        remove_finalizer(state.api, machine, finalizer)
