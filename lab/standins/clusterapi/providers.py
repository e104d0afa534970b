"""The infrastructure providers: each needs its credentials to take anything out of the cloud."""

from lab.api import Object, address
from lab.standins.clusterapi.state import ClusterState, Missing
from lab.standins.metadata import add_finalizer, adopt, is_deleting, remove_finalizer, report

GROUP = "infrastructure.cluster.x-k8s.io"
KINDS = ("AWSCluster", "AzureCluster", "VSphereCluster", "OpenStackCluster", "HetznerCluster")
AWS_NAMESPACE = "capa-system"
VSPHERE_NAMESPACE = "capv-system"
_VSPHERE_SECRET_FINALIZER = f"vspherecluster/{GROUP}"
_NETWORK = "network"


def log_in(state: ClusterState) -> Object:
    """Follow the infrastructure cluster's references to the Secret at their end."""
    if state.infrastructure is None:
        ref = state.cluster["spec"]["infrastructureRef"]
        raise Missing(ref["kind"], ref["name"], state.namespace)
    spec = state.infrastructure["spec"]
    ref = spec.get("identityRef") or spec["hetznerSecretRef"]
    namespace = ref.get("namespace", state.namespace)
    while ref.get("kind") == "AWSClusterRoleIdentity":
        ref = state.need(f"{ref['kind']}.{GROUP}", ref["name"], None)["spec"]["sourceIdentityRef"]
    match ref.get("kind"):
        case "AWSClusterStaticIdentity" as kind:
            name = state.need(f"{kind}.{GROUP}", ref["name"], None)["spec"]["secretRef"]
            return state.need("Secret", name, AWS_NAMESPACE)
        case "VSphereClusterIdentity" as kind:
            name = state.need(f"{kind}.{GROUP}", ref["name"], None)["spec"]["secretName"]
            return state.need("Secret", name, VSPHERE_NAMESPACE)
        case "AzureClusterIdentity" as kind:
            secret = state.need(f"{kind}.{GROUP}", ref["name"], namespace)["spec"]["clientSecret"]
            return state.need("Secret", secret["name"], secret["namespace"])
        case _:
            return state.need("Secret", ref["name"], namespace)


def reconcile(state: ClusterState, infrastructure: Object) -> None:
    api, finalizer = state.api, f"{infrastructure['kind'].lower()}.{GROUP}"
    ref = infrastructure["spec"].get("identityRef", {})
    owns_secret = infrastructure["kind"] == "VSphereCluster" and ref["kind"] == "Secret"
    if not is_deleting(infrastructure):
        adopt(api, infrastructure, state.cluster, state.labels)
        add_finalizer(api, infrastructure, finalizer)
        secret = log_in(state)
        if owns_secret and not is_deleting(secret):
            adopt(api, secret, infrastructure, {}, controller=False)
            add_finalizer(api, secret, _VSPHERE_SECRET_FINALIZER)
        state.cloud.start(state.key, _NETWORK)
        return
    if state.machines or state.pools:
        return
    if _NETWORK in state.cloud.running(state.key):
        try:
            log_in(state)
        except Missing as error:
            report(api, infrastructure, "Ready", False, "NoCredentials", error.message, ready=False)
            raise
        state.cloud.stop(state.key, _NETWORK)
    if owns_secret and (own := api.get("Secret", ref["name"], state.namespace)):
        remove_finalizer(api, own, _VSPHERE_SECRET_FINALIZER)
        api.delete(*address(own))
    remove_finalizer(api, infrastructure, finalizer)
