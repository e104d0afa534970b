"""The built-in profiles, against the names and defaults in each project's source."""

import pytest

from tests.support.worlds.world import APPLICATION, DEPLOYMENT, World
from webhook.graph import refs
from webhook.graph.node import LinkType
from webhook.profiles.catalog import Catalog

CATALOG = Catalog()
INFRA = "infrastructure.cluster.x-k8s.io"
PLANE = "controlplane.cluster.x-k8s.io"
PROVIDER = "cluster.x-k8s.io/provider"
RESOURCES = "resources-finalizer.argocd.argoproj.io"


@pytest.mark.parametrize(
    ("kind", "finalizer", "controller"),
    [
        (f"AWSCluster.{INFRA}", f"awscluster.{INFRA}", "cluster-api-aws"),
        (f"AWSManagedControlPlane.{PLANE}", f"awsmanagedcontrolplane.{PLANE}", "cluster-api-aws"),
        (f"ROSAMachinePool.{INFRA}", f"rosamachinepools.{INFRA}", "cluster-api-aws"),
        (f"AzureClusterIdentity.{INFRA}", f"azurecluster.{INFRA}/0a1b", "cluster-api-azure"),
        (f"AzureMachinePool.{INFRA}", "machinepool.cluster.x-k8s.io", "cluster-api-azure"),
        (f"AzureASOManagedCluster.{INFRA}", "cluster.cluster.x-k8s.io", "cluster-api-azure"),
        ("MachinePool.cluster.x-k8s.io", "machinepool.cluster.x-k8s.io", "cluster-api"),
        (f"VSphereVM.{INFRA}", f"vspherevm.{INFRA}", "cluster-api-vsphere"),
        (refs.SECRET, f"vspherecluster/{INFRA}", "cluster-api-vsphere"),
        (f"OpenStackServer.{INFRA}", f"openstackserver.{INFRA}", "cluster-api-openstack"),
        (f"HetznerCluster.{INFRA}", f"{INFRA}/hetznercluster", "cluster-api-hetzner"),
        (f"HCloudMachine.{INFRA}", f"hcloudmachine.{INFRA}", "cluster-api-hetzner"),
        (APPLICATION, "post-delete-finalizer.argocd.argoproj.io/cleanup", "argocd"),
        ("AppProject.argoproj.io", RESOURCES, "argocd"),
        ("ApplicationSet.argoproj.io", RESOURCES, "argocd-applicationset"),
        ("ClusterServiceVersion.operators.coreos.com", "operators.coreos.com/csv-cleanup", "olm"),
    ],
)
def test_a_finalizer_has_one_controller(kind, finalizer, controller):
    assert [rule.name for rule in CATALOG.controllers_for(kind, finalizer)] == [controller]


@pytest.mark.parametrize(
    ("name", "labels", "controllers"),
    [
        ("capa-controller-manager", {}, ["cluster-api-aws"]),
        ("capz-controller-manager", {}, ["cluster-api-azure"]),
        ("azureserviceoperator-controller-manager", {PROVIDER: "infrastructure-azure"}, []),
        ("capv-controller-manager", {}, ["cluster-api-vsphere"]),
        ("capo-controller-manager", {}, ["cluster-api-openstack"]),
        ("caph-controller-manager", {}, ["cluster-api-hetzner"]),
        ("renamed", {PROVIDER: "infrastructure-hetzner"}, ["cluster-api-hetzner"]),
        ("argocd-application-controller", {}, ["argocd"]),
        ("argocd-applicationset-controller", {}, ["argocd-applicationset"]),
        ("olm-operator", {}, ["olm"]),
        ("catalog-operator", {}, []),
    ],
)
def test_shipped_workloads(name, labels, controllers):
    node = CATALOG.node(DEPLOYMENT, {"metadata": {"name": name, "labels": labels}}, {})
    assert [ref.name for ref in node.targets(LinkType.CONTROLS) if ref.kind == "Controller"] == controllers


def node_of(kind, spec, finalizers=()):
    metadata = {"name": "a", "namespace": "home", "finalizers": list(finalizers)}
    return CATALOG.node(kind, {"metadata": metadata, "spec": spec}, {})


def identity(**fields):
    return {"identityRef": {"name": "x", **fields}}


def azure(kind, **fields):
    spec = {"type": kind, "clientSecret": {"name": "x", "namespace": "other"}, **fields}
    return f"AzureClusterIdentity.{INFRA}", spec


@pytest.mark.parametrize(
    ("kind", "spec", "providers"),
    [
        (f"ROSANetwork.{INFRA}", identity(kind="AWSClusterRoleIdentity"), ["AWSClusterRoleIdentity x"]),
        (f"ROSAControlPlane.{PLANE}", {"credentialsSecretRef": {"name": "x"}}, ["Secret home/x"]),
        (f"AzureCluster.{INFRA}", identity(), ["AzureClusterIdentity home/x"]),
        (f"AzureCluster.{INFRA}", identity(namespace="other"), ["AzureClusterIdentity other/x"]),
        (*azure("ServicePrincipal"), ["Secret other/x"]),
        (*azure("ServicePrincipalCertificate"), ["Secret other/x"]),
        (*azure("ServicePrincipalCertificate", certPath="/cert"), []),
        (*azure("WorkloadIdentity"), []),
        (*azure("UserAssignedMSI"), []),
        (f"VSphereCluster.{INFRA}", identity(kind="Secret"), ["Secret home/x"]),
        (f"OpenStackServer.{INFRA}", identity(), ["Secret home/x"]),
        (
            f"OpenStackFloatingIPPool.{INFRA}",
            identity(type="ClusterIdentity"),
            ["OpenStackClusterIdentity x"],
        ),
        (f"HetznerCluster.{INFRA}", {"hetznerSecretRef": {"name": "x"}}, ["Secret home/x"]),
    ],
)
def test_credentials(kind, spec, providers):
    assert [str(link.target) for link in node_of(kind, spec).links] == providers


@pytest.mark.parametrize(
    ("kind", "identity_kind", "outcome"),
    [
        (f"AWSCluster.{INFRA}", "AWSClusterRoleIdentity", "deny"),
        (f"AWSCluster.{INFRA}", "AWSClusterControllerIdentity", "warn"),
        (f"ROSAControlPlane.{PLANE}", "AWSClusterControllerIdentity", "deny"),
    ],
)
def test_an_aws_identity_that_the_provider_recreates_only_warns(kind, identity_kind, outcome):
    world = World()
    world.namespace("home")
    provider = world.add(f"{identity_kind}.{INFRA}", "default")
    world.add(kind, "home/a", spec=identity(kind=identity_kind, name="default"))
    assert world.outcome(provider) == outcome


@pytest.mark.parametrize(
    ("project", "finalizers", "needed"),
    [
        ("team", [], []),
        ("team", ["post-delete-finalizer.argocd.argoproj.io"], ["team"]),
        ("", [RESOURCES], ["default"]),
    ],
)
def test_an_application_needs_its_project_to_remove_a_finalizer(project, finalizers, needed):
    node = node_of(APPLICATION, {"project": project}, finalizers)
    assert [ref.name for ref in node.targets(LinkType.NEEDS)] == needed


@pytest.mark.parametrize(
    ("policy", "takes", "recreates"),
    [
        ({"syncOptions": ["Prune=false"]}, True, False),
        ({"syncOptions": ["Delete=false"]}, False, False),
        ({"automated": {"selfHeal": True}}, True, True),
        ({"automated": {"selfHeal": True, "enabled": True}}, True, True),
        ({"automated": {"selfHeal": True, "enabled": False}}, True, False),
    ],
)
def test_an_applications_sync_policy(policy, takes, recreates):
    spec = {"destination": {"name": "in-cluster"}, "syncPolicy": policy}
    (inventory,) = node_of(APPLICATION, spec, [RESOURCES]).inventories
    assert (inventory.deleted_with_root, inventory.recreates) == (takes, recreates)


def test_argo_cds_other_programs_teach_nothing_by_adding_a_finalizer():
    assert {"argocd-server", "argocd-applicationset-controller"} <= set(CATALOG.appliers)
