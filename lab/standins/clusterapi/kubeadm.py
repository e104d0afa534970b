"""The KubeadmControlPlane: it owns the cluster's Secrets, and its Machines go after the workers."""

from lab.api import Object
from lab.lab import unique
from lab.standins.clusterapi import machines
from lab.standins.clusterapi.state import CONTROL_PLANE_LABEL, ClusterState
from lab.standins.metadata import add_finalizer, adopt, create_owned, is_deleting, remove_finalizer

KIND = "KubeadmControlPlane.controlplane.cluster.x-k8s.io"
CERTIFICATES = ("ca", "etcd", "sa", "proxy")
_FINALIZER = "kubeadm.controlplane.cluster.x-k8s.io"


def reconcile(state: ClusterState, plane: Object) -> None:
    members = [m for m in state.machines if CONTROL_PLANE_LABEL in m["metadata"].get("labels", {})]
    if is_deleting(plane):
        if not members:
            remove_finalizer(state.api, plane, _FINALIZER)
        elif len(members) == len(state.machines) and not state.pools:
            state.delete(members)
        return
    adopt(state.api, plane, state.cluster, state.labels)
    add_finalizer(state.api, plane, _FINALIZER)
    _keep_secrets(state, plane, is_new=not members)
    for machine in members:
        adopt(state.api, machine, plane, state.labels)
    template = plane["spec"]["machineTemplate"]
    spec = {"infrastructureRef": template.get("spec", template)["infrastructureRef"]}
    for _ in range(plane["spec"]["replicas"] - len(members)):
        machines.create(state, plane, spec, {CONTROL_PLANE_LABEL: ""}, unique(plane["metadata"]["name"]))


def _keep_secrets(state: ClusterState, plane: Object, *, is_new: bool) -> None:
    present = {secret["metadata"]["name"]: secret for secret in state.api.list("Secret", state.namespace)}
    for purpose in (*CERTIFICATES, "kubeconfig"):
        name = f"{state.name}-{purpose}"
        if name in present:
            adopt(state.api, present[name], plane, state.labels)
        # Certificates are made once. A kubeconfig can be signed again for as long as the CA is there.
        elif is_new or (purpose == "kubeconfig" and f"{state.name}-ca" in present):
            create_owned(state.api, state.secret(name), plane, state.labels)
