"""helm-controller's uninstall takes nothing that changes hands, though a watch is behind or a read fails."""

import pytest

from lab.reviews import review_of
from tests.support.charts import pack, release_json
from tests.support.worlds import installations as flux
from tests.support.worlds import rollouts, storage
from tests.support.worlds.rig import Rig, in_loop
from tests.support.worlds.world import NOW
from webhook.admission.delete.hand_over_reads import MAX_UNINSTALLS
from webhook.cluster.errors import ApiError
from webhook.cluster.releases import newest_secret
from webhook.graph import refs


@pytest.fixture
def rig():
    """The HelmRelease `old` has installed a claim and a ConfigMap."""
    rig = Rig()
    world = rig.world
    world.namespace("fleet", None)
    rig.claim, rig.config = storage.claim(world, "home/data"), world.add(refs.CONFIG_MAP, "home/config")
    rig.old = flux.installed(world, "home/old", rig.claim, rig.config)
    return rig


async def is_kept(rig, ref):
    """Whether helm-controller's delete of the object is refused."""
    graph = rig.world.graph
    for release, contents in graph.release_contents.items():
        record = release_json([*map(rig.api.body, contents.members)], release.name, release.namespace)
        rig.world.bodies[newest_secret(graph.get(release)).ref]["data"] = {"release": pack(record)}
    review = review_of("DELETE", old=rig.api.body(ref), userInfo={"username": flux.HELM_CONTROLLER})
    return bool((await rig.review("delete", review)).refusal)


def uninstall(world, installer, seconds_ago=0):
    world.start_deleting(installer, at=NOW - seconds_ago)
    return flux.begin_uninstall(world, installer)


@pytest.mark.parametrize(
    ("home", "is_seen"),
    [
        pytest.param("home", True, id="of its namespace"),
        pytest.param("fleet", False, id="of another, while the watch of Secrets is behind"),
    ],
)
@in_loop
async def test_an_adopted_claim_stays_though_its_commit_removes_many_helm_releases(rig, home, is_seen):
    world = rig.world
    flux.install(world, flux.new(world, "home/new"), rig.claim)
    for number in range(MAX_UNINSTALLS):
        world.start_deleting(flux.installed(world, f"{home}/other-{number}"))
    await rig.restart()
    uninstall(world, rig.old, seconds_ago=1)
    if is_seen:
        await rig.catch_up()

    assert await is_kept(rig, rig.claim)


@in_loop
async def test_trimming_a_history_does_not_read_the_release_of_every_helm_release_that_fails(rig):
    world, lists, pages = rig.world, [], rig.api.pages
    for number in range(5 * MAX_UNINSTALLS):
        flux.fail_to_install(world, flux.new(world, f"home/failed-{number}"))
    oldest = newest_secret(world.graph.get(world.release("home/old", status="superseded"))).ref
    world.release("home/old", revision=2)
    await rig.restart()
    rig.api.pages = lambda kind, *args, **options: lists.append(kind.kind) or pages(kind, *args, **options)
    review = review_of("DELETE", old=rig.api.body(oldest), userInfo={"username": flux.HELM_CONTROLLER})

    assert not (await rig.review("delete", review)).refusal
    assert lists.count(refs.SECRET) <= 2 * MAX_UNINSTALLS


@in_loop
async def test_an_adopted_claim_stays_if_no_release_record_can_be_read_in_time(rig):
    flux.install(rig.world, flux.new(rig.world, "home/new"), rig.claim)
    uninstall(rig.world, rig.old)
    await rig.restart()

    async def fail(*_, **__):
        raise ApiError(429, "too many requests")

    rig.api.get = fail

    assert await is_kept(rig, rig.claim)


@in_loop
async def test_an_object_stays_for_a_namesake_whose_record_the_watch_has_not_shown(rig):
    """The object's annotations are the same for both releases, so they do not show the adoption."""
    moved = flux.new(rig.world, "fleet/old", targetNamespace="home", releaseName="old")
    uninstall(rig.world, rig.old)
    await rig.restart()
    flux.install(rig.world, moved, rig.claim, rig.config)

    assert await is_kept(rig, rig.config)


@in_loop
async def test_a_claim_stays_for_a_helm_release_elsewhere_that_the_watch_has_not_shown(rig):
    await rig.restart()
    flux.new(rig.world, "fleet/new", targetNamespace="home")
    uninstall(rig.world, rig.old)

    assert await is_kept(rig, rig.claim)


@pytest.mark.parametrize("is_by_hand", [False, True])
@in_loop
async def test_a_prune_that_the_watch_has_not_shown_is_not_taken_for_a_delete_by_hand(rig, is_by_hand):
    root = rollouts.applied(rig.world, "root", rig.old)
    fork = flux.new(rig.world, "home/fork", chart="fork")
    uninstall(rig.world, rig.old)
    await rig.restart()
    if not is_by_hand:
        rollouts.list_in(rig.world, rollouts.succeed(rig.world, root), fork)

    assert await is_kept(rig, rig.claim) is not is_by_hand


def end_reconciliation(world, root):
    rollouts.report(world, root, "True", "ReconciliationSucceeded")


def begin_health_check(world, root):
    running = ({"type": one, "status": "Unknown", "message": "Running"} for one in ("Healthy", "Reconciling"))
    rollouts.report(world, root, "Unknown", "Progressing", *running)


@pytest.mark.parametrize("report", [end_reconciliation, begin_health_check])
@pytest.mark.parametrize("adopter", ["the Kustomization", "another chart"])
def test_a_claim_stays_between_the_writes_of_the_conditions_and_of_the_inventory(rig, adopter, report):
    world = rig.world
    root = rollouts.begin(world, rollouts.applied(world, "root", rig.old))
    if adopter == "another chart":
        flux.new(world, "home/fork", chart="fork")
    else:
        rollouts.relabel(world, root, rig.claim)
    uninstall(world, rig.old)

    report(world, root)

    assert world.outcome(rig.claim, user=flux.HELM_CONTROLLER) == "defer"
