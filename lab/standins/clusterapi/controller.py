"""Reconciles a Cluster and all its parts. Teardown goes workers, control plane, infrastructure, Cluster."""

from collections.abc import Callable

from lab.api import Api, ApiError, Object
from lab.standins.clusterapi import kubeadm, machines, providers, workers
from lab.standins.clusterapi.cloud import Cloud
from lab.standins.clusterapi.state import CLUSTER_LABEL, GROUP, ClusterState, Missing
from lab.standins.loop import Key, Loop, Mapper, key_of
from lab.standins.metadata import add_finalizer, is_deleting, remove_finalizer, report

CLUSTER = f"Cluster.{GROUP}"
PARTS = (
    *(f"{kind}.{GROUP}" for kind in ("Machine", "MachineSet", "MachineDeployment", "MachinePool")),
    kubeadm.KIND,
    *(f"{kind}.{providers.GROUP}" for kind in providers.KINDS),
)
_FINALIZER = f"cluster.{GROUP}"
_PAUSED = f"{GROUP}/paused"


class ClusterApi:
    """All of Cluster API's controllers. Like them, it ignores parts whose Cluster is paused or gone."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._held: set[Key] = set()
        self._seen: set[Key] = set()
        self.cloud = Cloud()
        related: dict[str, Mapper] = dict.fromkeys(PARTS, self._clusters_for)
        self.loop = Loop(
            api, CLUSTER, self._reconcile, related=related | {"Secret": _cluster_of}, gone=self._seen.discard
        )

    def hold(self, cluster: Key) -> None:
        """Keep this cluster's Machines from finishing once they are deleted: real ones take minutes."""
        self._held.add(cluster)

    def release(self, cluster: Key) -> None:
        self._held.discard(cluster)
        self.loop.enqueue(cluster)

    def _clusters_for(self, part: Object) -> list[Key]:
        """A part that has not been adopted yet may be for any Cluster in its namespace."""
        return _cluster_of(part) or [key for key in self._seen.copy() if key[0] == key_of(part)[0]]

    def _reconcile(self, cluster: Object) -> None:
        self._seen.add(key_of(cluster))
        if not is_deleting(cluster):
            add_finalizer(self._api, cluster, _FINALIZER)
        if cluster["spec"].get("paused") or _is_paused(cluster):
            return
        state = ClusterState(self._api, self.cloud, cluster, draining=key_of(cluster) in self._held)
        steps: list[tuple[Callable[[ClusterState, Object], None], Object | None]] = [
            (_reconcile_cluster, cluster),
            (providers.reconcile, state.infrastructure),
            (kubeadm.reconcile, state.control_plane),
            *((workers.reconcile_deployment, deployment) for deployment in state.deployments),
            *((workers.reconcile_set, machine_set) for machine_set in state.sets),
            *((machines.reconcile, machine) for machine in (*state.machines, *state.pools)),
        ]
        # Upstream these are separate controllers, so one that fails does not stop the others.
        errors = []
        for step, obj in steps:
            try:
                if obj and not _is_paused(obj):
                    step(state, obj)
            except ApiError as error:
                errors.append(error)
        if errors:
            raise errors[0]


def _reconcile_cluster(state: ClusterState, cluster: Object) -> None:
    if not is_deleting(cluster):
        return
    if topology := cluster["spec"].get("topology"):
        ref = topology.get("classRef") or {
            "name": topology["class"],
            "namespace": topology.get("classNamespace"),
        }
        try:
            state.need(f"ClusterClass.{GROUP}", ref["name"], ref.get("namespace") or state.namespace)
        except Missing as error:
            report(state.api, cluster, "Deleting", True, "InternalError", error.message)
            raise
    if state.workers:
        state.delete([*state.pools, *state.deployments])
    elif last := state.control_plane or state.infrastructure:
        state.delete([last])
    else:
        remove_finalizer(state.api, cluster, _FINALIZER)


def _is_paused(obj: Object) -> bool:
    return _PAUSED in obj["metadata"].get("annotations", {})


def _cluster_of(part: Object) -> list[Key]:
    name = part["metadata"].get("labels", {}).get(CLUSTER_LABEL) or part.get("spec", {}).get("clusterName")
    return [(part["metadata"]["namespace"], name)] if name else []
