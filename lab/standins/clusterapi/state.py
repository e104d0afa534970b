"""One Cluster with all its parts, as read at the start of a reconciliation."""

from lab.api import Api, ApiError, Object, address
from lab.standins.clusterapi.cloud import Cloud
from lab.standins.loop import key_of
from lab.standins.metadata import is_deleting, manifest

GROUP = "cluster.x-k8s.io"
CLUSTER_LABEL = f"{GROUP}/cluster-name"
CONTROL_PLANE_LABEL = f"{GROUP}/control-plane"


class Missing(ApiError):
    """Something that the cluster needs is not there."""

    def __init__(self, kind: str, name: str, namespace: str | None) -> None:
        place = f"{namespace}/{name}" if namespace else name
        super().__init__(404, f"{kind.partition('.')[0]} {place} not found", "NotFound")


def reference(cluster_api_version: str, target: Object) -> Object:
    """A reference to an object, in the form that this version of Cluster API uses."""
    _, name, namespace = address(target)
    if cluster_api_version.endswith("v1beta1"):
        return {
            "apiVersion": target["apiVersion"],
            "kind": target["kind"],
            "name": name,
            "namespace": namespace,
        }
    return {"apiGroup": target["apiVersion"].partition("/")[0], "kind": target["kind"], "name": name}


class ClusterState:
    """What one reconciliation knows of a Cluster, and the calls that change its parts."""

    def __init__(self, api: Api, cloud: Cloud, cluster: Object, *, draining: bool) -> None:
        self.api = api
        self.cloud = cloud
        self.cluster = cluster
        # While this is set, no deleted Machine or MachinePool finishes.
        self.draining = draining
        self.key = key_of(cluster)
        self.namespace, self.name = self.key
        self.labels = {CLUSTER_LABEL: self.name}
        self.control_plane = self._follow("controlPlaneRef")
        self.infrastructure = self._follow("infrastructureRef")
        self.deployments = self._members("MachineDeployment")
        self.sets = self._members("MachineSet")
        self.pools = self._members("MachinePool")
        self.machines = self._members("Machine")

    @property
    def workers(self) -> list[Object]:
        machines = [m for m in self.machines if CONTROL_PLANE_LABEL not in m["metadata"].get("labels", {})]
        return [*self.pools, *self.deployments, *self.sets, *machines]

    def need(self, kind: str, name: str, namespace: str | None) -> Object:
        found = self.api.get(kind, name, namespace)
        if found is None:
            raise Missing(kind, name, namespace)
        return found

    def delete(self, objects: list[Object]) -> None:
        for obj in objects:
            if not is_deleting(obj):
                self.api.delete(*address(obj))

    def secret(self, name: str) -> Object:
        """A new Secret of the type that Cluster API gives all of its own."""
        return manifest("v1/Secret", name, self.namespace, type=f"{GROUP}/secret", stringData={"value": name})

    def _follow(self, field: str) -> Object | None:
        ref = self.cluster["spec"][field]
        group = ref.get("apiGroup") or ref["apiVersion"].partition("/")[0]
        return self.api.get(f"{ref['kind']}.{group}", ref["name"], self.namespace)

    def _members(self, kind: str) -> list[Object]:
        found = self.api.list(f"{kind}.{GROUP}", self.namespace)
        return [obj for obj in found if obj["spec"]["clusterName"] == self.name]
