"""A made-up management cluster. A tenant is 100 objects: a namespace with a Cluster, and one with apps.

No controller runs in the benchmark, so the objects that controllers would create are listed here too.
"""

from collections.abc import Generator

from lab.api import Object
from lab.lab import MODE_LABEL
from lab.scenarios.helm.chartparts import account, deployment, pod_spec, rule
from lab.scenarios.objects import secret
from lab.standins.clusterapi.kubeadm import CERTIFICATES
from lab.standins.clusterapi.providers import GROUP as INFRASTRUCTURE
from lab.standins.clusterapi.state import CLUSTER_LABEL, GROUP, reference
from lab.standins.everything import CLUSTER_API_VERSION
from lab.standins.metadata import manifest, marked, owner_reference

# A recipe yields each object to create, and gets it back with the metadata that the API server added.
Recipe = Generator[Object, Object, None]

APPS = 7
TEAM_OBJECTS = 80
CLUSTER = "prod"
SECRETS = ("kubeconfig", *CERTIFICATES)
NEEDED = f"{CLUSTER}-ca"  # the kubeconfig would be regenerated, so its delete only warns
UNNEEDED = "registry-login"  # a Secret beside each Cluster
_CAPI = f"{GROUP}/{CLUSTER_API_VERSION}"
_KUBERNETES = "v1.34.0"
_MACHINES = 5
_PODS = 3


def org_name(number: int) -> str:
    return f"org-{number:04}"


def team_name(number: int) -> str:
    return f"team-{number:04}"


def app(name: str, namespace: str) -> list[Object]:
    """What a chart or a Git repository holds for one service. The Deployment is last."""
    settings = manifest("v1/ConfigMap", name, namespace, data={"settings.yaml": "option: value\n" * 30})
    login = secret(name, namespace)
    ports = [{"name": "http", "port": 80, "targetPort": 8080}]
    service = {"clusterIP": "None", "selector": {"app": name}, "ports": ports}
    pod = pod_spec(
        name,
        env={"LOG_LEVEL": "info", "PORT": "8080"},
        mounts=[settings, login],
        resources={"requests": {"cpu": "50m", "memory": "64Mi"}},
    )
    objects = [
        *account(name, namespace, rule("", "configmaps", "get", "list", "watch")),
        settings,
        login,
        manifest("v1/Service", name, namespace, spec=service),
        deployment(name, namespace, pod),
    ]
    labels = {"app.kubernetes.io/name": name, "app.kubernetes.io/version": "1.4.2"}
    return [marked(obj, "labels", labels) for obj in objects]


def team(number: int) -> Recipe:
    """A tenant's namespace of apps."""
    namespace = team_name(number)
    yield from _namespace(namespace)
    for index in range(APPS):
        *parts, workload = app(f"app-{index}", namespace)
        for part in parts:
            _ = yield part
        owner = yield workload
        name, spec = f"app-{index}-7d4b9c8f6d", workload["spec"]
        owner = yield _owned(manifest("apps/v1/ReplicaSet", name, namespace, spec=spec), owner)
        for replica in range(_PODS):
            pod = manifest("v1/Pod", f"{name}-{replica:05}", namespace, spec=spec["template"]["spec"])
            yield _owned(marked(pod, "labels", spec["selector"]["matchLabels"]), owner)


def org(number: int) -> Recipe:
    """A tenant's namespace with a Cluster."""
    namespace = org_name(number)

    def part(kind: str, name: str, owner: Object, **fields: object) -> Object:
        obj = manifest(kind, name, namespace, **fields)
        return _owned(marked(obj, "labels", {CLUSTER_LABEL: CLUSTER}), owner)

    def refer(kind: str, name: str = CLUSTER) -> Object:
        return reference(_CAPI, manifest(kind, name, namespace))

    aws, control_plane = f"{INFRASTRUCTURE}/v1beta2/AWS", f"controlplane.{_CAPI}/KubeadmControlPlane"
    yield from _namespace(namespace)
    yield secret(UNNEEDED, namespace)
    yield manifest(f"{aws}ClusterRoleIdentity", namespace, spec={"roleARN": "arn:aws:iam::0:role/lab"})
    spec: Object = {"controlPlaneRef": refer(control_plane), "infrastructureRef": refer(f"{aws}Cluster")}
    cluster = yield _finalized(
        manifest(f"{_CAPI}/Cluster", CLUSTER, namespace, spec=spec), f"cluster.{GROUP}"
    )
    spec = {"identityRef": {"kind": "AWSClusterRoleIdentity", "name": namespace}}
    yield _finalized(part(f"{aws}Cluster", CLUSTER, cluster, spec=spec), f"awscluster.{INFRASTRUCTURE}")
    template = {"infrastructureRef": refer(f"{aws}MachineTemplate")}
    spec = {"version": _KUBERNETES, "machineTemplate": {"spec": template}}
    owner = yield _finalized(
        part(control_plane, CLUSTER, cluster, spec=spec), f"kubeadm.controlplane.{GROUP}"
    )
    for name in (f"{CLUSTER}-{use}" for use in SECRETS):
        yield part("v1/Secret", name, owner, type=f"{GROUP}/secret", stringData={"value": "made up"})
    machine = template | {"clusterName": CLUSTER, "bootstrap": {"dataSecretName": "join"}}
    selector = {"matchLabels": {CLUSTER_LABEL: CLUSTER}}
    spec = {"clusterName": CLUSTER, "selector": selector, "template": {"spec": machine}}
    owner = yield part(f"{_CAPI}/MachineDeployment", "workers", cluster, spec=spec)
    owner = yield part(f"{_CAPI}/MachineSet", "workers", owner, spec=spec)
    for index in range(_MACHINES):
        yield _finalized(part(f"{_CAPI}/Machine", f"worker-{index}", owner, spec=machine), f"machine.{GROUP}")


def _namespace(name: str) -> Recipe:
    yield marked(manifest("v1/Namespace", name), "labels", {MODE_LABEL: "enforce"})
    yield manifest("v1/ServiceAccount", "default", name)
    yield manifest("v1/ConfigMap", "kube-root-ca.crt", name, data={"ca.crt": "made up\n" * 130})


def _owned(obj: Object, owner: Object) -> Object:
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [owner_reference(owner)]}}


def _finalized(obj: Object, finalizer: str) -> Object:
    return obj | {"metadata": obj["metadata"] | {"finalizers": [finalizer]}}
