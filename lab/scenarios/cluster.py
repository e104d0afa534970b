"""A workload cluster of 3 Machines and 1 MachinePool, in whichever Cluster API version the lab serves."""

from lab.api import Object, address
from lab.lab import Lab
from lab.scenarios.objects import force_delete, shared_namespace, wait_until_gone
from lab.scenarios.providers import infrastructure
from lab.standins import everything
from lab.standins.clusterapi.controller import CLUSTER, PARTS
from lab.standins.clusterapi.kubeadm import CERTIFICATES
from lab.standins.clusterapi.state import CLUSTER_LABEL, reference
from lab.standins.metadata import condition, manifest
from lab.wait import wait_for

_KUBERNETES = "v1.34.0"
# A network, 3 instances and a scaling group.
_CLOUD_RESOURCES = 5


class WorkloadCluster:
    """The objects of one cluster. None exists until you call `create`, or give `manifests` to a deployer."""

    def __init__(
        self,
        lab: Lab,
        namespace: str,
        name: str = "prod",
        *,
        provider: str = "aws",
        class_in: str | None = None,
    ) -> None:
        self._lab = lab
        self._controller = everything.of(lab).cluster_api
        self._version = lab.api.discovery.resolve(CLUSTER).api_version
        self._is_v1beta1 = self._version.endswith("v1beta1")
        self.namespace, self.name = self._key = namespace, name
        self.infrastructure, *self.credentials = infrastructure(provider, name, namespace)
        self.kubeconfig = manifest("v1/Secret", f"{name}-kubeconfig", namespace)
        self.certificates = [manifest("v1/Secret", f"{name}-{use}", namespace) for use in CERTIFICATES]
        self.control_plane = self._control_plane()
        self.deployment = self._workers("MachineDeployment", selector={"matchLabels": {CLUSTER_LABEL: name}})
        self.pool = self._workers("MachinePool")
        # With no timeout, a pool that has lost the kubeconfig tries to delete its Nodes for ever.
        self.pool["spec"]["template"]["spec"] |= (
            {"nodeDeletionTimeout": "0s"}
            if self._is_v1beta1
            else {"deletion": {"nodeDeletionTimeoutSeconds": 0}}
        )
        self.classes = [self._class(class_in)] if class_in else []
        self.cluster = self._cluster(class_in)
        self.manifests = [self.infrastructure, self.control_plane, self.deployment, self.pool, self.cluster]

    def create_prerequisites(self) -> None:
        """Create what the platform team provides: the credentials and the ClusterClass."""
        home = self.credentials[-1]["metadata"]["namespace"]
        if home != self.namespace:
            shared_namespace(self._lab, home)
        for obj in (*self.credentials, *self.classes):
            self._lab.api.apply(obj)

    def create(self) -> "WorkloadCluster":
        self.create_prerequisites()
        for obj in self.manifests:
            self._lab.api.create(obj)
        self.wait_until_running()
        return self

    def in_cloud(self) -> list[str]:
        return self._controller.cloud.running(self._key)

    def machines(self) -> list[Object]:
        labels = f"{CLUSTER_LABEL}={self.name}"
        return self._lab.api.list("Machine.cluster.x-k8s.io", self.namespace, labels=labels)

    def parts(self) -> list[Object]:
        """The live objects that belong to the Cluster, each before its owner."""
        labels = f"{CLUSTER_LABEL}={self.name}"
        kinds = ("Secret", *PARTS)
        return [obj for kind in kinds for obj in self._lab.api.list(kind, self.namespace, labels=labels)]

    def pause(self, paused: bool = True) -> None:
        self._lab.api.patch(*address(self.cluster), {"spec": {"paused": paused}})

    def abandon(self) -> None:
        """Remove a stranded cluster by force, so that nothing keeps retrying. The cloud stays as it is."""
        for obj in (self.cluster, *self.parts()):
            force_delete(self._lab, obj)

    def hold(self) -> None:
        """Keep deleted Machines, and the pool, from finishing until `release`."""
        self._controller.hold(self._key)

    def release(self) -> None:
        self._controller.release(self._key)

    def wait_until_running(self) -> None:
        wait_for(lambda: len(self.in_cloud()) == _CLOUD_RESOURCES, f"cluster {self._key} to run")

    def wait_until_draining(self) -> None:
        """Wait until a held Machine is on its way out. If its Cluster is going too, it skips the drain."""
        reasons = ("DrainingNode", "WaitingForInfrastructureDeletion")
        wait_for(lambda: self._messages(*reasons), f"a Machine of {self._key} to be going")

    def wait_until_stranded(self) -> str:
        """Wait until a Machine or the pool says that it cannot finish, and return its words."""
        return wait_for(lambda: self._messages("InternalError"), f"a part of {self._key} to be stuck")[0]

    def wait_until_gone(self) -> None:
        """Wait until the Cluster and its Secrets have gone. `in_cloud` then lists what was left running."""
        wait_until_gone(self._lab, *self.manifests, self.kubeconfig, *self.certificates)

    def _messages(self, *reasons: str) -> list[str]:
        parts = [*self.machines(), self._lab.api.get(*address(self.pool)) or {}]
        conditions = (condition(part, "Deleting") for part in parts)
        return [found["message"] for found in conditions if found.get("reason") in reasons]

    def _template(self, kind: str) -> Object:
        provider = self.infrastructure["kind"].removesuffix("Cluster")
        return self.infrastructure | {"kind": f"{provider}{kind}"}

    def _control_plane(self) -> Object:
        machine = {"infrastructureRef": reference(self._version, self._template("MachineTemplate"))}
        spec: Object = {"replicas": 1, "version": _KUBERNETES, "machineTemplate": {"spec": machine}}
        if self._is_v1beta1:
            spec |= {"machineTemplate": machine, "kubeadmConfigSpec": {}}
        kind = f"controlplane.{self._version}/KubeadmControlPlane"
        return manifest(kind, self.name, self.namespace, spec=spec)

    def _workers(self, kind: str, **fields: object) -> Object:
        machine = {
            "clusterName": self.name,
            "version": _KUBERNETES,
            "bootstrap": {"dataSecretName": f"{self.name}-join"},
            "infrastructureRef": reference(self._version, self._template("MachineTemplate")),
        }
        spec = {"clusterName": self.name, "replicas": 2, "template": {"spec": machine}, **fields}
        name = f"{self.name}-{'pool' if kind == 'MachinePool' else 'workers'}"
        return manifest(f"{self._version}/{kind}", name, self.namespace, spec=spec)

    def _class(self, namespace: str) -> Object:
        field = "ref" if self._is_v1beta1 else "templateRef"
        spec = {
            part: {
                field: {"apiVersion": obj["apiVersion"], "kind": f"{obj['kind']}Template", "name": "standard"}
            }
            for part, obj in (("controlPlane", self.control_plane), ("infrastructure", self.infrastructure))
        }
        return manifest(f"{self._version}/ClusterClass", f"{self.name}-class", namespace, spec=spec)

    def _cluster(self, class_in: str | None) -> Object:
        spec = {
            "controlPlaneRef": reference(self._version, self.control_plane),
            "infrastructureRef": reference(self._version, self.infrastructure),
        }
        if class_in:
            name, is_near = self.classes[0]["metadata"]["name"], class_in == self.namespace
            if self._is_v1beta1:
                ref: Object = {"class": name} | ({} if is_near else {"classNamespace": class_in})
            else:
                ref = {"classRef": {"name": name} | ({} if is_near else {"namespace": class_in})}
            spec["topology"] = ref | {"version": _KUBERNETES}
        return manifest(f"{self._version}/Cluster", self.name, self.namespace, spec=spec)
