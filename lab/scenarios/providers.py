"""Each provider's infrastructure cluster, and the chain of objects that holds its credentials."""

from lab.api import Object
from lab.scenarios.objects import secret
from lab.standins.clusterapi.providers import AWS_NAMESPACE, GROUP, VSPHERE_NAMESPACE
from lab.standins.metadata import manifest

PROVIDERS = ("aws", "azure", "vsphere", "vsphere-secret", "openstack", "hetzner")


def infrastructure(provider: str, name: str, namespace: str) -> list[Object]:
    """The infrastructure cluster, then each object that it leads to. The last one is a Secret."""
    identity = f"{namespace}-{name}-cloud"

    def cluster(kind: str, **spec: object) -> Object:
        return manifest(f"{GROUP}/{kind}", name, namespace, spec=spec)

    match provider:
        case "aws":
            source = {"kind": "AWSClusterStaticIdentity", "name": identity}
            role = {"roleARN": "arn:aws:iam::000000000000:role/lab", "sourceIdentityRef": source}
            return [
                cluster(
                    "v1beta2/AWSCluster", identityRef={"kind": "AWSClusterRoleIdentity", "name": identity}
                ),
                manifest(f"{GROUP}/v1beta2/AWSClusterRoleIdentity", identity, spec=role),
                manifest(f"{GROUP}/v1beta2/AWSClusterStaticIdentity", identity, spec={"secretRef": identity}),
                secret(identity, AWS_NAMESPACE),
            ]
        case "azure":
            ref = {"apiVersion": f"{GROUP}/v1beta1", "kind": "AzureClusterIdentity", "name": identity}
            principal = {
                "type": "ServicePrincipal",
                "clientSecret": {"name": identity, "namespace": namespace},
            }
            return [
                cluster("v1beta1/AzureCluster", identityRef=ref),
                manifest(f"{GROUP}/v1beta1/AzureClusterIdentity", identity, namespace, spec=principal),
                secret(identity, namespace),
            ]
        case "vsphere":
            ref = {"kind": "VSphereClusterIdentity", "name": identity}
            return [
                cluster("v1beta1/VSphereCluster", identityRef=ref),
                manifest(f"{GROUP}/v1beta1/VSphereClusterIdentity", identity, spec={"secretName": identity}),
                secret(identity, VSPHERE_NAMESPACE),
            ]
        case "vsphere-secret":
            direct = cluster("v1beta1/VSphereCluster", identityRef={"kind": "Secret", "name": identity})
        case "openstack":
            direct = cluster("v1beta1/OpenStackCluster", identityRef={"name": identity, "cloudName": "lab"})
        case "hetzner":
            token = {"name": identity, "key": {"hcloudToken": "value"}}
            direct = cluster("v1beta1/HetznerCluster", hetznerSecretRef=token)
        case _:
            raise ValueError(f"unknown provider {provider!r}; the lab knows {', '.join(PROVIDERS)}")
    return [direct, secret(identity, namespace)]
