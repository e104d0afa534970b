"""What a Cluster API cluster holds, and when it lets go."""

import pytest

from lab.scenarios.providers import PROVIDERS, infrastructure
from tests.support.worlds.world import (
    CLUSTER,
    CONTROL_PLANE,
    FLUX,
    KUSTOMIZATION,
    MACHINE,
    ORGANIZATION,
    World,
    beside,
)
from webhook.graph.names import MODE, ORDERED, TEARDOWN
from webhook.graph.refs import NAMESPACE, SECRET, Ref
from webhook.messages.verdicts import explain

PROD = Ref(CLUSTER, "org-acme", "prod")
KUBECONFIG, CA = beside(PROD, SECRET, "-kubeconfig"), beside(PROD, SECRET, "-ca")
PLANE, MACHINE_0 = beside(PROD, CONTROL_PLANE), beside(PROD, MACHINE, "-0")
HOME = Ref(NAMESPACE, "", "org-acme")
INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"


@pytest.fixture
def world():
    world = World()
    world.namespace("org-acme")
    world.cluster("org-acme/prod")
    return world


def breaks_no_need(world, ref):
    """The delete is admitted, and its only warning is of the Cluster's loss."""
    verdict = world.judge(ref)
    return not verdict.refuses and [one.warn_reason for one in verdict.warnings] == ["unprotected"]


def organization(world):
    return world.add(ORGANIZATION, "acme", status={"namespace": "org-acme"})


def test_the_denial_names_the_blocker_the_chain_and_the_way_out(world):
    world.add(
        "MachinePool.cluster.x-k8s.io", "org-acme/pool", labels={"cluster.x-k8s.io/cluster-name": "prod"}
    )
    root = world.kustomization("flux-system/acme", organization(world), PROD)

    assert explain(world.judge(root)) == [
        "deleting Kustomization flux-system/acme would strand Cluster org-acme/prod "
        "(1 Machine, 1 MachinePool).",
        "  It prunes Organization acme > Namespace org-acme > Secret prod-kubeconfig,",
        "  which Cluster API needs to reach the cluster, as when it deletes a MachinePool's Nodes.",
        "  If this is a mistake, leave it at that: a refused delete has nothing to undo.",
        "  If it is meant, remove the Cluster from Git first.",
        "  Or have it all torn down in a safe order, and delete again:",
        "    kubectl -n flux-system annotate kustomization acme pruneguard.io/teardown=ordered",
        '  To go ahead regardless, annotate it with pruneguard.io/allow-delete="<reason>".',
    ]


@pytest.mark.parametrize(
    ("target", "outcome"),
    [
        pytest.param(PROD, "warn", id="deleting the cluster itself is the safe way, but a loss"),
        pytest.param(MACHINE_0, "allow", id="a Machine can be replaced"),
        pytest.param(KUBECONFIG, "warn", id="the kubeconfig is regenerated"),
        pytest.param(CA, "deny", id="the CA is never regenerated"),
        pytest.param(PLANE, "deny", id="the control plane takes the Secrets with it"),
        pytest.param(HOME, "deny", id="the Namespace takes both at once"),
    ],
)
def test_a_healthy_cluster(world, target, outcome):
    assert world.outcome(target) == outcome


def test_an_owner_that_orphans_takes_nothing(world):
    assert not world.judge(PLANE, orphan=True).holds


def test_a_secret_with_another_owner_is_not_taken(world):
    other = world.add("ConfigMap", "org-acme/other")
    for secret in (KUBECONFIG, CA):
        world.metadata(secret)["ownerReferences"].append(world.owner_reference(other))
        world.sync(secret)
    assert world.judge(PLANE).holds == world.judge(other).holds == []
    world.start_deleting(other)
    assert world.outcome(PLANE) == "deny"


@pytest.mark.parametrize("paused", [PROD, PLANE], ids=["the cluster", "its control plane"])
def test_the_kubeconfig_is_not_regenerated_while_this_is_paused(world, paused):
    world.mark(paused, "annotations", {"cluster.x-k8s.io/paused": ""})
    assert world.outcome(KUBECONFIG) == "deny"


def test_nor_is_it_regenerated_while_the_clusters_spec_says_paused(world):
    world.bodies[PROD]["spec"]["paused"] = True
    world.sync(PROD)
    assert world.outcome(KUBECONFIG) == "deny"


@pytest.mark.parametrize("finalizers", [(), ("foregroundDeletion",)], ids=["background", "foreground"])
def test_secrets_are_released_with_the_last_machine(world, finalizers):
    world.start_deleting(PROD, *finalizers)
    assert world.outcome(PLANE) == "allow"
    world.start_deleting(PLANE, *finalizers)
    assert world.outcome(KUBECONFIG) == world.outcome(HOME) == "deny"
    world.remove(MACHINE_0)
    assert world.outcome(KUBECONFIG) == world.outcome(HOME) == "allow"


def test_what_clusterctl_has_moved_may_go(world):
    world.mark(CA, "annotations", {"clusterctl.cluster.x-k8s.io/delete-for-move": ""})
    assert world.outcome(CA) == "allow"


@pytest.mark.parametrize(
    ("mode", "outcome"),
    [("enforce", "deny"), ("audit", "audit deny"), ("off", "allow"), ("Enforce", "allow")],
)
def test_the_mode_of_the_dependent_counts(world, mode, outcome):
    world.mark(HOME, "labels", {MODE: mode})
    world.namespace("flux-system", "off")
    assert world.outcome(world.kustomization("flux-system/acme", HOME)) == outcome


@pytest.mark.parametrize(("mode", "outcome"), [(None, "allow"), ("audit", "audit deny")])
def test_a_tenants_mode_does_not_reach_the_kustomization_of_another(world, mode, outcome):
    world.kustomization("flux-system/acme", HOME)
    other = world.namespace("org-other", mode)
    assert (
        world.outcome(world.kustomization("flux-system/other", other, world.cluster("org-other/prod")))
        == outcome
    )


INSTALLERS = {
    "HelmRelease.helm.toolkit.fluxcd.io": {},
    "App.application.giantswarm.io": {"namespace": "org-acme", "kubeConfig": {"inCluster": True}},
}


@pytest.mark.parametrize("kind", INSTALLERS)
def test_the_installer_of_a_cluster_may_go_and_an_ordered_teardown_waits_for_it(world, kind):
    world.release(PROD.path, PROD)
    org, installer = organization(world), world.add(kind, PROD.path, spec=INSTALLERS[kind])
    root = world.kustomization("flux-system/acme", org, installer)
    assert breaks_no_need(world, installer)
    assert world.outcome(root) == "deny"

    assert breaks_no_need(world, world.mark(root, "annotations", {TEARDOWN: ORDERED}))

    world.start_deleting(root)
    assert world.outcome(org) == "deny"


def test_an_ordered_teardown_holds_the_namespace_until_the_cluster_has_gone(world):
    org = organization(world)
    root = world.mark(world.kustomization("flux-system/acme", org, PROD), "annotations", {TEARDOWN: ORDERED})
    assert breaks_no_need(world, root)
    world.start_deleting(root)
    assert world.outcome(org) == "deny"
    world.start_deleting(PROD)
    assert "being deleted already" in " ".join(explain(world.judge(org)))
    world.remove(MACHINE_0)
    assert world.outcome(org) == "allow"


def test_an_ordered_teardown_admits_a_namespace_that_alone_would_delete_the_cluster(world):
    world.start_deleting(world.kustomization("flux-system/acme", HOME))
    assert not world.judge(HOME).refuses
    world.start_deleting(HOME)
    assert world.outcome(KUBECONFIG) == "deny"


def test_an_ordered_teardown_is_refused_if_the_dependent_would_stay_for_good(world):
    root = world.mark(world.kustomization("flux-system/acme", CA), "annotations", {TEARDOWN: ORDERED})
    verdict = world.judge(root)
    assert verdict.refuses
    assert ORDERED not in " ".join(explain(verdict))


@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        pytest.param({}, "deny", id="prune is on"),
        pytest.param({"prune": False}, "allow", id="prune is off"),
        pytest.param({"prune": False, "deletionPolicy": "Delete"}, "deny", id="the policy deletes anyway"),
        pytest.param({"prune": False, "deletionPolicy": "WaitForTermination"}, "deny", id="it waits too"),
        pytest.param({"deletionPolicy": "WaitForTermination"}, "deny", id="the policy deletes and waits"),
        pytest.param({"prune": False, "deletionPolicy": "MirrorPrune"}, "allow", id="the policy mirrors off"),
        pytest.param({"deletionPolicy": "Orphan"}, "allow", id="the policy orphans"),
        pytest.param({"suspend": True}, "allow", id="it is suspended"),
        pytest.param({"kubeConfig": {"secretRef": {"name": "x"}}}, "allow", id="its inventory is remote"),
    ],
)
def test_whether_a_kustomization_prunes(world, spec, outcome):
    assert world.outcome(world.kustomization("flux-system/acme", HOME, **spec)) == outcome


@pytest.mark.parametrize("field", ["labels", "annotations"])
@pytest.mark.parametrize("mark", ["prune=disabled", "reconcile=Disabled", "ssa=IGNORE"])
def test_flux_skips_what_is_marked(world, field, mark):
    key, value = mark.split("=")
    world.mark(HOME, field, {f"kustomize.toolkit.fluxcd.io/{key}": value})
    assert world.outcome(world.kustomization("flux-system/acme", HOME)) == "allow"


def test_flux_prunes_what_is_marked_as_enabled(world):
    world.mark(HOME, "annotations", {"kustomize.toolkit.fluxcd.io/prune": "enabled"})
    assert world.outcome(world.kustomization("flux-system/acme", HOME)) == "deny"


def test_flux_skips_what_another_kustomization_has_taken_over(world):
    old = world.kustomization("flux-system/old", HOME)
    new = world.kustomization("flux-system/new", HOME)
    assert (world.outcome(old), world.outcome(new)) == ("allow", "deny")


def test_cascades_nest_deeper_than_the_interpreter_recurses(world):
    root = HOME
    for depth in range(1500):
        root = world.kustomization(f"flux-system/level-{depth}", root)
    assert world.outcome(root) == "deny"


def test_a_kustomization_that_holds_itself_is_judged_like_any_other(world):
    root = world.kustomization("flux-system/acme")
    for members, outcome in (([], "allow"), ([CA], "deny")):
        world.kustomization(root.path, root, *members)
        world.mark(root, "labels", {f"{FLUX}/name": root.name, f"{FLUX}/namespace": root.namespace})
        assert world.outcome(root) == outcome


@pytest.fixture
def remote(world):
    spec = {"prune": True, "kubeConfig": {"secretRef": {"name": "prod-kubeconfig"}}}
    status = {"inventory": {"entries": [{"id": "a_b__ConfigMap"}]}}
    return world.add(KUSTOMIZATION, "org-acme/addons", spec=spec, status=status)


@pytest.mark.usefixtures("remote")
def test_a_remote_kustomization_never_outlasts_its_cluster(world):
    assert world.outcome(KUBECONFIG) == "warn"
    assert breaks_no_need(world, PROD)
    world.start_deleting(PROD)
    assert world.outcome(PLANE) == "allow"
    world.remove(MACHINE_0)
    assert world.outcome(KUBECONFIG) == "allow"
    world.remove(PROD, PLANE)
    assert world.outcome(KUBECONFIG) == "allow"


@pytest.mark.usefixtures("remote")
def test_a_remote_kustomization_holds_a_kubeconfig_that_no_cluster_made(world):
    world.remove(PROD, PLANE, KUBECONFIG)
    assert world.outcome(world.add(SECRET, KUBECONFIG.path)) == "deny"


def test_aws_credentials_are_held_through_the_chain_of_identities(world):
    secret = world.add(SECRET, "capa-system/keys")
    static = world.add(f"AWSClusterStaticIdentity.{INFRASTRUCTURE}", "root", spec={"secretRef": "keys"})
    source = {"sourceIdentityRef": {"kind": "AWSClusterStaticIdentity", "name": "root"}}
    role = world.add(f"AWSClusterRoleIdentity.{INFRASTRUCTURE}", "team", spec=source)
    assert [world.outcome(ref) for ref in (secret, static, role)] == ["allow"] * 3

    identity = {"identityRef": {"kind": "AWSClusterRoleIdentity", "name": "team"}}
    label = {"cluster.x-k8s.io/cluster-name": "prod"}
    world.add(f"AWSCluster.{INFRASTRUCTURE}", PROD.path, spec=identity, labels=label)

    assert [world.outcome(ref) for ref in (secret, static, role)] == ["deny"] * 3
    assert world.outcome(world.add(SECRET, "elsewhere/keys")) == "allow"
    world.override(PROD)
    assert world.outcome(secret) == "allow"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_link_to_the_credentials_is_held_until_the_infrastructure_has_gone(world, provider):
    def add(obj, **metadata):
        group, (name, *namespace) = obj["apiVersion"].rpartition("/")[0], obj["metadata"].values()
        kind = f"{obj['kind']}.{group}".rstrip(".")
        return world.add(kind, "/".join([*namespace, name]), spec=obj.get("spec", {}), **metadata)

    own, *others = infrastructure(provider, PROD.name, PROD.namespace)
    cloud = add(own, labels={"cluster.x-k8s.io/cluster-name": PROD.name}, owners=[PROD])
    links = [add(obj) for obj in others]
    if links[-1].namespace != HOME.name:
        links.append(world.namespace(links[-1].namespace, None))
    assert {world.outcome(link) for link in links} == {"deny"}

    world.start_deleting(PROD)
    assert {world.outcome(link) for link in links} == {"deny"}

    world.remove(PROD, PLANE, MACHINE_0, cloud)
    assert {world.outcome(link) for link in links} == {"allow"}


@pytest.mark.parametrize(("mode", "outcome"), [(None, "warn"), ("audit", "warn"), ("enforce", "deny")])
def test_a_tenant_cannot_pin_what_is_in_a_namespace_that_is_not_enforced(world, mode, outcome):
    world.namespace("platform", mode)
    world.cluster("org-acme/two", topology={"classRef": {"name": "gold", "namespace": "platform"}})
    assert world.outcome(world.add("ClusterClass.cluster.x-k8s.io", "platform/gold")) == outcome


def test_a_cluster_with_no_control_plane_object_regenerates_its_kubeconfig_once_it_has_an_endpoint(world):
    world.add(CLUSTER, PROD.path, spec={})
    assert world.outcome(KUBECONFIG) == "deny"
    world.add(CLUSTER, PROD.path, spec={"controlPlaneEndpoint": {"host": "prod.example.com"}})
    assert world.outcome(KUBECONFIG) == "warn"


def test_flux_may_prune_the_control_plane_just_before_its_cluster(world):
    world.kustomization("flux-system/acme", PLANE, PROD)
    assert world.outcome(PLANE) == "warn"
    world.remove(PLANE)
    assert world.outcome(CA) == "deny"


@pytest.mark.usefixtures("remote")
def test_a_remote_kustomization_yields_to_the_cluster_that_owns_an_unlabelled_kubeconfig(world):
    world.add(SECRET, KUBECONFIG.path, owners=[PLANE])
    assert breaks_no_need(world, PROD)


def test_a_parent_honours_the_ordered_teardown_of_its_child(world):
    child = world.kustomization("flux-system/acme", HOME, PROD)
    parent = world.kustomization("flux-system/all", child)
    assert "annotate the Kustomization in Git" in " ".join(explain(world.judge(child)))
    assert world.outcome(parent) == "deny"
    world.mark(child, "annotations", {TEARDOWN: ORDERED})
    assert breaks_no_need(world, parent)


def test_the_denial_says_that_a_paused_cluster_cannot_finish(world):
    world.mark(PROD, "annotations", {"cluster.x-k8s.io/paused": ""})
    assert "  Cluster org-acme/prod is paused, and cannot finish until it is resumed." in explain(
        world.judge(HOME)
    )
