"""A prune or an upgrade does not take a Namespace, a CRD or a claim from under something that stays."""

import pytest

from tests.support.worlds import rollouts, storage
from tests.support.worlds.world import CLUSTER, DEPLOYMENT, KUSTOMIZATION, NOW, WIDGET, World
from webhook.diagnosis.diagnose import diagnose, objects_involved
from webhook.diagnosis.symptoms import Symptoms
from webhook.graph import refs
from webhook.graph.names import CONFIRM_DELETE, PROTECT
from webhook.graph.records import Deferral, ReleaseContents
from webhook.policy.findings import Wanted
from webhook.policy.live_reads import live_reads_for
from webhook.postponed.checks import status_of_delete
from webhook.postponed.record import Postponed

BY_FLUX = "system:serviceaccount:flux-system:kustomize-controller"


@pytest.fixture
def world():
    world = World()
    world.home, world.claim = world.namespace("home"), world.add(refs.CLAIM, "home/data")
    pod = {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}
    world.app = world.add(DEPLOYMENT, "home/app", spec={"template": {"spec": pod}})
    world.widget = world.add(WIDGET, "home/one")
    world.definition = world.crd(WIDGET)
    return world


def wanted_by(world, ref, user=BY_FLUX):
    return [one.by.ref for one in world.judge(ref, user=user).blocking if isinstance(one, Wanted)]


def upgrade(world, dropped, *staying):
    release = world.release("home/app", dropped, *staying, status="pending-upgrade")
    uid = world.graph.get(release).uid
    world.graph.release_contents[release] = ReleaseContents(uid, frozenset(staying), frozenset())


PAIRS = pytest.mark.parametrize(
    ("taken", "by"), [("home", "app"), ("definition", "widget"), ("claim", "app")]
)


@PAIRS
@pytest.mark.parametrize("end", ["removed", "its root is deleted", "confirmed", "overridden"])
def test_a_prune_is_refused_while_another_root_wants_the_object(world, taken, by, end):
    taken, by = getattr(world, taken), getattr(world, by)
    world.kustomization("flux/base", taken)
    other = world.kustomization("flux/apps", by)
    assert wanted_by(world, taken) == [by]
    assert {by, other} <= live_reads_for(world.judge(taken, user=BY_FLUX)).refs

    if end == "removed":
        world.remove(by)
    elif end == "its root is deleted":
        world.start_deleting(other)
    elif end == "confirmed":
        world.mark(taken, "annotations", {CONFIRM_DELETE: "meant"})
    else:
        world.override(taken)

    assert wanted_by(world, taken) == []


@PAIRS
def test_an_upgrade_finishes_without_what_its_own_objects_rest_on(world, taken, by):
    upgrade(world, getattr(world, taken), getattr(world, by))

    verdict = world.judge(getattr(world, taken), user="ana")

    assert (verdict.outcome, verdict.is_kept_from_upgrade) == ("deny", True)


@PAIRS
def test_an_upgrade_may_drop_both(world, taken, by):
    world.release("home/app", getattr(world, by))
    upgrade(world, getattr(world, taken))

    assert not world.judge(getattr(world, taken), user="ana").refuses


@PAIRS
def test_a_pruned_root_is_refused_at_the_start_unless_it_has_both(world, taken, by):
    taken, by = getattr(world, taken), getattr(world, by)
    both = world.kustomization("flux/base", taken, by)
    world.kustomization("flux/parent", both)
    assert wanted_by(world, both) == []

    world.kustomization("flux/base", taken)
    world.kustomization("flux/parent", both)
    world.kustomization("flux/apps", by)

    assert wanted_by(world, both) == [by]


@pytest.mark.parametrize("taken", ["home", "claim"])
def test_a_delete_by_hand_or_in_a_roots_deletion_is_no_contradiction(world, taken):
    taken = getattr(world, taken)
    base = world.kustomization("flux/base", taken)
    world.kustomization("flux/apps", world.app)
    assert wanted_by(world, taken, "ana") == []

    world.start_deleting(base)

    assert wanted_by(world, taken) == []


def test_a_preview_environment_goes_with_the_roots_and_releases_in_it(world):
    world.release("home/by-ci", world.app)
    world.kustomization("home/inner", world.widget)
    world.kustomization("flux/previews", world.home)

    assert wanted_by(world, world.home) == []


def test_force_may_replace_a_claim_that_is_mounted(world):
    world.kustomization("flux/app", world.claim, world.app, force=True)

    assert wanted_by(world, world.claim) == []


def test_a_pruned_crd_keeps_what_people_made_but_not_what_controllers_did(world):
    world.kustomization("flux/base", world.definition)
    assert (wanted_by(world, world.definition), wanted_by(world, world.definition, "ana")) == (
        [world.widget],
        [],
    )

    world.add(WIDGET, "home/one", owners=[world.app])

    assert wanted_by(world, world.definition) == []


def test_an_instance_whose_namespace_is_being_pruned_keeps_no_crd(world):
    base = world.kustomization("flux/base", world.definition, world.home)
    assert wanted_by(world, world.definition) == [world.widget]

    rollouts.refuse(world, world.home, base)

    assert wanted_by(world, world.definition) == []


@pytest.mark.parametrize("adopter", ["has it", "fails"])
def test_an_instance_whose_namespace_may_only_be_moving_keeps_its_crd(world, adopter):
    storage.claim(world, "home/data")
    base = rollouts.begin(world, rollouts.applied(world, "base", world.definition, world.home))
    rollouts.refuse(world, world.home, base)
    if adopter == "fails":
        rollouts.fail(world, rollouts.applied(world, "new"))
    else:
        rollouts.applied(world, "new", world.home, revision="2")

    assert wanted_by(world, world.definition) == [world.widget]


def test_an_upgrade_spares_a_crd_that_a_release_of_its_own_has_adopted(world):
    world.release("home/crds", world.definition)
    old = world.release("home/app", status="pending-upgrade")
    contents = ReleaseContents(world.graph.get(old).uid, frozenset(), frozenset())
    world.graph.release_contents[old] = contents
    assert not world.judge(world.definition, user="ana").refuses  # that upgrade never had it

    world.graph.release_contents[old] = contents._replace(dropped=frozenset([world.definition]))

    verdict = world.judge(world.definition, user="ana")
    assert (verdict.outcome, verdict.is_kept_from_upgrade) == ("deny", True)


def test_no_delete_of_a_crd_takes_another_roots_instances_and_an_uninstall_defers_it(world):
    world.kustomization("flux/apps", world.widget)
    assert wanted_by(world, world.definition, "ana") == [world.widget]

    world.uninstall("home/operator", world.definition)

    assert world.outcome(world.definition, user="ana") == "defer"


def test_no_delete_of_a_crd_takes_what_is_irreplaceable_unless_that_is_exempt(world):
    cluster = world.add(CLUSTER, "home/prod")
    definition = world.crd(CLUSTER)
    assert wanted_by(world, definition, "ana") == [cluster]

    world.mark(cluster, "labels", {PROTECT: "false"})

    assert wanted_by(world, definition, "ana") == []


def test_flux_uninstall_may_delete_its_crds(world):
    source = world.add("GitRepository.source.toolkit.fluxcd.io", "home/repo")
    world.kustomization("home/root", source)

    assert [wanted_by(world, world.crd(kind), "ana") for kind in (source.kind, KUSTOMIZATION)] == [[], []]


def test_a_workload_that_is_scaled_to_zero_may_get_an_empty_disk(world):
    world.bodies[world.app]["spec"]["replicas"] = 0
    world.kustomization("flux/app", world.claim, world.app)

    assert wanted_by(world, world.claim) == []


def test_an_upgrade_to_an_existing_claim_keeps_it_also_with_the_workload_stopped(world):
    world.bodies[world.app]["spec"]["replicas"] = 0
    upgrade(world, world.claim, world.app)

    assert wanted_by(world, world.claim, "ana") == [world.app]


@pytest.mark.parametrize("installer", ["a resource that goes", "a root that stays"])
def test_a_pruned_root_is_not_refused_for_a_workload_that_its_own_finalizer_may_remove(world, installer):
    world.release("home/app", world.app)
    pruned = world.kustomization("flux/app", world.claim, world.finalized(WIDGET, "home/chart"))
    world.kustomization("flux/parent", pruned)
    if installer == "a root that stays":
        world.kustomization("flux/apps", world.app)

    assert wanted_by(world, pruned) == [world.app] * (installer == "a root that stays")


def test_an_instance_that_a_hook_has_left_keeps_no_crd(world):
    world.mark(world.widget, "annotations", {"helm.sh/hook": "post-install"})
    upgrade(world, world.definition)

    assert wanted_by(world, world.definition, "ana") == []


SPEC, STATUS = {"fieldsV1": {"f:spec": {}}}, {"fieldsV1": {"f:status": {}}, "subresource": "status"}
FINALIZERS, LABELS = ({"fieldsV1": {"f:metadata": {f"f:{one}": {}}}} for one in ("finalizers", "labels"))
MAKES_WIDGETS = {"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["create", "update"]}
ANYTHING = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}


def written(world, *entries):
    world.metadata(world.widget)["managedFields"] = [{"manager": name, **what} for name, what in entries]
    world.sync(world.widget)


@pytest.mark.parametrize(
    ("entries", "is_kept"),
    [
        pytest.param([("manager", SPEC)], False, id="Kubebuilder's name"),
        pytest.param([("example-agent", SPEC)], False, id="the project's name"),
        pytest.param([("scout", SPEC), ("scout", STATUS)], False, id="its author writes its status"),
        pytest.param([("manager", LABELS)], False, id="an operator's, with no spec"),
        pytest.param([("manager", SPEC), ("kubectl-label", LABELS)], False, id="a person has labelled it"),
        pytest.param([("manager", SPEC), ("kubectl-edit", SPEC)], True, id="a person has edited it"),
        pytest.param([("kubectl-create", SPEC), ("manager", STATUS)], True, id="kubectl"),
        pytest.param([("kubectl-create", LABELS), ("manager", SPEC)], True, id="its spec is filled in"),
        pytest.param([("manager", FINALIZERS)], True, id="an operator has only finalized it"),
        pytest.param([("OpenAPI-Generator", SPEC)], True, id="a script"),
        pytest.param([("velero-server", SPEC), ("velero-server", STATUS)], True, id="a restore"),
        pytest.param([("kustomize-controller", SPEC)], True, id="Flux has left it"),
    ],
)
def test_once_the_operator_is_pruned_the_field_managers_say_whose_an_instance_is(world, entries, is_kept):
    written(world, *entries)
    world.kustomization("flux/base", world.definition)

    assert wanted_by(world, world.definition) == [world.widget] * is_kept


@pytest.mark.parametrize("end", ["its prune is held", "its root goes", "it may no longer create the kind"])
def test_an_operators_instances_stay_for_as_long_as_it_does(world, end):
    workload, _, role, *_ = world.operator("ops/scout", image="registry.test/scout", rules=[MAKES_WIDGETS])
    written(world, ("scout", SPEC) if "create" not in end else ("manager", SPEC))
    own = world.kustomization("flux/operator", workload)
    world.kustomization("flux/base", world.definition)
    assert wanted_by(world, world.definition) == [world.widget]

    if end == "its prune is held":
        rollouts.refuse(world, workload, own)
    elif end == "its root goes":
        world.start_deleting(own)
    else:
        world.add(refs.CLUSTER_ROLE, role.name, rules=[])

    assert wanted_by(world, world.definition) == []


@pytest.mark.parametrize(("manager", "is_kept"), [("manager", False), ("fleet-operator", True)])
def test_a_workload_that_may_do_anything_keeps_only_what_has_its_name(world, manager, is_kept):
    command = {"command": ["/manager"]}
    world.operator("ops/fleet", image="registry.test/fleet-operator", rules=[ANYTHING], container=command)
    written(world, (manager, SPEC))
    world.kustomization("flux/base", world.definition)

    assert wanted_by(world, world.definition) == [world.widget] * is_kept


@pytest.mark.parametrize("keeps_operator", [False, True])
def test_an_upgrade_takes_an_operators_instances_only_together_with_the_operator(world, keeps_operator):
    parts = world.operator("home/widgets", rules=[MAKES_WIDGETS])
    written(world, ("manager", SPEC))
    world.release("home/app", *parts)
    upgrade(world, world.definition, *parts * keeps_operator)

    assert wanted_by(world, world.definition, "ana") == [world.widget] * keeps_operator


@pytest.mark.parametrize(
    ("whose", "comes_back"),
    [("the root's", True), ("an operator's", True), ("another root's", False), ("a person's", False)],
)
def test_force_replaces_a_crd_if_its_instances_come_back(world, whose, comes_back):
    root = rollouts.applied(
        world, "app", world.definition, *[world.widget] * (whose == "the root's"), force=True
    )
    world.operator("ops/widgets", rules=[MAKES_WIDGETS])
    written(world, ("manager" if whose == "an operator's" else "kubectl", SPEC))
    if whose == "another root's":
        rollouts.applied(world, "other", world.widget)
    assert wanted_by(world, world.definition) == [world.widget]  # it may as well be a prune

    rollouts.fail_to_replace(world, root, world.definition)

    assert world.judge(world.definition, user=BY_FLUX).refuses != comes_back


def test_force_replaces_no_crd_whose_instances_are_irreplaceable(world):
    cluster = world.add(CLUSTER, "home/prod")
    definition = world.crd(CLUSTER)
    rollouts.fail_to_replace(
        world, rollouts.applied(world, "app", definition, cluster, force=True), definition
    )

    assert wanted_by(world, definition) == [cluster]


@pytest.mark.parametrize("sender", ["a prune", "a root's deletion", "an uninstall"])
def test_a_postponed_delete_waits_for_another_root_until_it_is_confirmed(world, sender):
    world.kustomization("flux/apps", world.app)
    if sender == "an uninstall":
        release, uid = world.release("ops/base", world.home), world.metadata(world.home)["uid"]
        world.graph.records.put(stored := Deferral(world.home, uid, release, release, "uid", "ana", NOW, ()))
        world.remove(refs.Ref(refs.SECRET, "ops", "sh.helm.release.v1.base.v1"))
        assert wanted_by(world, world.home, "ana") == []
    else:
        base = world.kustomization("flux/base", world.home)
        stored = rollouts.refuse(world, world.home, world.start_deleting(base) if "root" in sender else base)
    assert status_of_delete(world.view(), Postponed.of(stored)).blockers == (world.app,)

    world.mark(world.home, "annotations", {CONFIRM_DELETE: "meant"})

    assert status_of_delete(world.view(), Postponed.of(stored)).state == "due"


@PAIRS
def test_why_names_what_still_wants_a_pending_prune(world, taken, by):
    taken, by = getattr(world, taken), getattr(world, by)
    rollouts.refuse(world, taken, base := world.kustomization("flux/base", taken))
    world.kustomization("flux/apps", by)
    view = world.view()

    [cause] = diagnose(view, objects_involved(view, view.find([base])), Symptoms(webhook_registered=True))

    assert cause.message.startswith(f"pruneguard holds {taken} for {by}.")
