"""Outside a teardown, a controller is held under a prune, and while something of its own is terminating."""

from dataclasses import replace

import pytest

from tests.support.worlds.world import APPLICATION, FINALIZER, FLUX, WIDGET, World, may
from webhook.graph import refs
from webhook.graph.records import Controller, Observation, Refusal, ReleaseContents
from webhook.messages.plans import steps_by_hand
from webhook.messages.verdicts import explain
from webhook.needs.linked_namespaces import linked_namespaces
from webhook.planning.plan import Plan
from webhook.policy.judge import judge
from webhook.policy.live_reads import live_reads_for
from webhook.policy.verdict import Delete

BY_FLUX = "system:serviceaccount:flux-system:kustomize-controller"
HELD, WARNED = ["deny"] * 6, ["warn"] * 6
ALSO_OBSERVED = pytest.mark.parametrize("world", ["inferred", "observed"], indirect=True)


@pytest.fixture
def world(request):
    """An operator in six parts: Deployment, account, role, binding, Secret, and a binding for its Lease."""
    world = World()
    world.tenant, world.home = world.namespace("tenant"), world.namespace("ops", None)
    world.parts = world.operator("ops/widgets")
    world.add(refs.CLUSTER_ROLE, "election", rules=[may("coordination.k8s.io", "leases")])
    world.parts.append(world.bind("ops/election", "election", world.parts[1]))
    world.widget, world.definition = world.finalized(WIDGET, "tenant/one"), world.crd(WIDGET)
    if getattr(request, "param", None) == "observed":
        seen = Controller(world.parts[0], "widgets", "example.com/operator")
        world.graph.records.put(Observation(WIDGET, FINALIZER, (seen,)))
    return world


def outcomes(world, user=""):
    return [world.outcome(part, user=user) for part in world.parts]


@ALSO_OBSERVED
@pytest.mark.parametrize("what", ["widget", "definition", "tenant"])
def test_every_part_is_held_while_a_dependent_its_crd_or_its_namespace_is_terminating(world, what):
    assert outcomes(world) == WARNED
    world.start_deleting(getattr(world, what))
    assert outcomes(world) == HELD


def test_the_warning_is_confirmed_by_reading_what_may_just_have_been_deleted(world):
    reads = live_reads_for(world.judge(world.parts[2]))
    assert (reads.refs, reads.scopes) == ({world.definition, world.tenant}, {(WIDGET, "tenant")})


def test_clusterctl_upgrade_may_delete_a_controller_that_it_has_stopped(world):
    world.start_deleting(world.widget)
    world.bodies[world.parts[0]]["spec"]["replicas"] = 0
    world.sync(world.parts[0])
    assert outcomes(world) == WARNED


@pytest.mark.parametrize("by", ["deployer", "owner"])
def test_a_person_may_delete_a_deployment_that_is_put_back(world, by):
    world.start_deleting(world.widget)
    if by == "deployer":
        world.kustomization("flux-system/ops", *world.parts)
    else:
        owner = world.add("Installation.example.com", "ops/one")
        world.metadata(world.parts[0])["ownerReferences"] = [world.owner_reference(owner)]
        world.sync(world.parts[0])
    assert world.outcome(world.parts[0], user="alice") == "warn"


def test_a_prune_with_no_replacement_is_refused_the_controller_and_then_all_its_parts(world):
    root = world.kustomization("flux-system/ops", *world.parts)
    assert outcomes(world, "alice") == WARNED
    # A new version may do without a mount or a role.
    assert outcomes(world, BY_FLUX) == ["deny", "deny", "deny", "deny", "warn", "warn"]

    workload = world.graph.get(world.parts[0])
    world.graph.records.put(Refusal(workload.ref, workload.uid, root, 0, 0))

    assert outcomes(world, BY_FLUX) == HELD


def test_an_account_that_flux_impersonates_prunes_only_while_a_revision_is_being_applied(world):
    root, tenant = world.kustomization("flux-system/ops", *world.parts), "system:serviceaccount:ci:runner"
    assert world.outcome(world.parts[0], user=tenant) == "warn"
    world.bodies[root]["status"] |= {"lastAttemptedRevision": "2", "lastAppliedRevision": "1"}
    world.sync(root)
    assert [world.outcome(world.parts[0], user=user) for user in (tenant, "alice")] == ["deny", "warn"]


@pytest.mark.parametrize("is_terminating", [False, True], ids=["at rest", "while a resource is terminating"])
@pytest.mark.parametrize("image", ["example.com/operator:2", "mirror.io/example/controller"])
def test_a_commit_may_rename_the_controller_and_its_image(world, image, is_terminating):
    world.kustomization("flux-system/ops", *world.parts)
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(world.parts[0], "widgets", "x"),)))
    if is_terminating:
        world.start_deleting(world.widget)

    world.operator("ops/renamed", image=image, container={"args": ["--new"]})

    assert "deny" not in outcomes(world, BY_FLUX)


def test_a_commit_may_rename_a_role_and_drop_some_of_its_rules(world):
    world.bodies[world.parts[2]]["rules"].append(may("", "secrets"))
    world.kustomization("flux-system/ops", *world.parts)
    world.start_deleting(world.widget)
    world.add(refs.CLUSTER_ROLE, "renamed", rules=[may("example.com", "widgets")])
    world.bind("renamed", "renamed", world.parts[1])
    assert outcomes(world, BY_FLUX)[2:4] == ["warn", "warn"]


@ALSO_OBSERVED
def test_an_instance_for_another_namespace_is_no_replacement(world):
    world.kustomization("flux-system/ops", *world.parts)
    world.operator("other/twin", container={"env": [{"name": "WATCH_NAMESPACE", "value": "other"}]})
    assert world.outcome(world.parts[0], user=BY_FLUX) == "deny"


@pytest.mark.parametrize("where", ["Kustomization", "object"])
def test_flux_may_force_a_controller_to_be_created_again(world, where):
    world.kustomization("flux-system/ops", *world.parts, force=where == "Kustomization")
    if where == "object":
        world.mark(world.parts[0], "annotations", {f"{FLUX}/force": "enabled"})
    assert world.outcome(world.parts[0], user=BY_FLUX) == "warn"


@pytest.mark.parametrize(("left_git", "outcome"), [(True, "deny"), (False, "warn")], ids=["prune", "Replace"])
def test_argo_cd_says_which_objects_it_prunes(world, left_git, outcome):
    entry = {"group": "apps", "kind": "Deployment", "namespace": "ops", "name": "widgets"}
    status = {"resources": [entry | {"requiresPruning": left_git}]}
    world.add(APPLICATION, "argocd/ops", spec={"destination": {"name": "in-cluster"}}, status=status)
    assert world.outcome(world.parts[0], user="system:serviceaccount:argocd:controller") == outcome


@ALSO_OBSERVED
def test_a_helm_upgrade_is_refused_only_a_controller_that_it_drops(world):
    release = world.release("ops/widgets", *world.parts, status="pending-upgrade")

    def upgrade_to(members):
        uid = world.graph.get(release).uid
        world.graph.release_contents[release] = ReleaseContents(uid, frozenset(members), frozenset())
        return outcomes(world)

    assert upgrade_to(world.parts[:4]) == WARNED
    assert upgrade_to([]) == HELD


@pytest.fixture
def csv(world):
    """A ClusterServiceVersion that owns the operator's Deployment, account and binding for its Lease."""
    csv = world.add(refs.CLUSTER_SERVICE_VERSION, "ops/widgets.v1")
    for part in (*world.parts[:2], world.parts[5]):
        world.metadata(part)["ownerReferences"] = [world.owner_reference(csv)]
        world.sync(part)
    return csv


@ALSO_OBSERVED
def test_a_cluster_service_version_is_refused_under_finalized_resources(world, csv):
    assert world.outcome(csv) == "deny"
    assert "It owns Deployment ops/widgets," in explain(world.judge(csv))[1]
    world.remove(world.widget)
    assert world.outcome(csv) == "allow"


def test_an_olm_upgrade_may_delete_the_old_version_and_its_roles(world, csv):
    new = world.add(refs.CLUSTER_SERVICE_VERSION, "ops/widgets.v2")
    world.operator("olm/olm-operator", rules=[])
    for part in world.parts[:2]:
        world.metadata(part)["ownerReferences"].append(world.owner_reference(new))
        world.sync(part)
    world.add(refs.CLUSTER_ROLE, "v2", rules=[may("example.com", "widgets")])
    world.bind("v2", "v2", world.parts[1])
    world.start_deleting(world.widget)

    for old in (csv, *world.parts[2:4]):
        assert world.outcome(old, user="system:serviceaccount:olm:olm-operator") != "deny"
    world.remove(csv)
    collector = "system:serviceaccount:kube-system:generic-garbage-collector"
    assert world.outcome(world.parts[5], user=collector) != "deny"


@ALSO_OBSERVED
def test_a_crd_is_refused_once_its_controller_has_gone(world):
    assert world.outcome(world.definition) == "allow"

    world.remove(*world.parts)

    assert explain(world.judge(world.definition))[:2] == [
        "deleting CustomResourceDefinition widgets.example.com would strand Widget tenant/one.",
        "  It is the CustomResourceDefinition which would hang, as no workload removes the finalizer "
        "example.com/cleanup.",
    ]
    assert world.outcome(world.kustomization("flux-system/crds", world.definition)) == "deny"
    plan = Plan(world.view(), world.graph.get(world.definition))
    assert steps_by_hand(plan)[0].action.startswith("Install the controller again")
    world.override(world.widget)
    assert world.outcome(world.definition) == "allow"


def test_a_workload_that_may_be_the_controller_makes_that_a_guess_unless_the_real_one_left_its_role(world):
    world.operator("backup/tool", image="x/tool", rules=[may("*", "*")])
    world.remove(world.widget, world.parts[0])
    world.finalized(WIDGET, "tenant/one", "cleanup")
    assert world.outcome(world.definition) == "deny"
    world.remove(*world.parts[1:])
    assert world.outcome(world.definition) == "warn"


def test_a_controller_has_not_gone_if_it_runs_outside_the_cluster_or_cannot_be_listed(world):
    world.remove(*world.parts)
    outside = World(
        f"{{version: 1, name: x, controllers: [{{name: x, finalizers: {FINALIZER}, outsideCluster: true}}]}}"
    )
    delete = Delete(world.graph.get(world.definition))

    assert judge(replace(world.view(), catalog=outside.catalog), delete).outcome == "allow"
    world.graph.unread["Deployment.apps"] = "forbidden"
    assert world.outcome(world.definition) == "allow"


def test_of_kube_system_only_a_needed_controller_is_reviewed():
    world = World()
    system, parts = world.namespace("kube-system", None), world.operator("kube-system/widgets")
    world.operator("kube-system/dns", rules=[])
    world.add(refs.SERVICE, "kube-system/metrics", spec={"selector": {"app": "dns"}})
    backend = {"service": {"namespace": "kube-system", "name": "metrics"}}
    world.add(refs.API_SERVICE, "metrics", labels={"pruneguard.io/mode": "enforce"}, spec=backend)
    world.finalized(WIDGET, "global")

    def reviewed():
        return linked_namespaces(world.graph, world.catalog).system_objects

    assert reviewed() == set()
    world.mark(system, "labels", {"pruneguard.io/mode": "enforce"})
    assert reviewed() == {part for part in parts if part.namespace}
