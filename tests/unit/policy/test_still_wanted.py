"""A prune or an upgrade does not take a Namespace, a CRD or a claim from under something that stays."""

import pytest

from tests.support.worlds.world import CLUSTER, DEPLOYMENT, KUSTOMIZATION, WIDGET, World
from webhook.graph import refs
from webhook.graph.names import CONFIRM_DELETE, PROTECT
from webhook.graph.records import ReleaseContents
from webhook.policy.findings import Wanted
from webhook.policy.live_reads import live_reads_for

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
