"""The leader ends a failed uninstall, but never under a Helm that is at work."""

import pytest

from lab.reviews import review_of
from tests.support.worlds import installations as flux
from tests.support.worlds.rig import ACCOUNT, MEMBERS, OPERATOR, RELEASE, RESOURCE, ROLE, Rig, in_loop
from tests.support.worlds.world import FLUX
from webhook.cluster.errors import ApiError
from webhook.graph.names import WAIT_DISABLED_FOR
from webhook.graph.records import Refusal
from webhook.graph.refs import POD
from webhook.postponed.loop import PostponedDeletes
from webhook.postponed.purges import PAUSE_SECONDS


async def failed_uninstall(*left):
    """A HelmRelease's uninstall has failed, and has left these objects, which a Kustomization has adopted."""
    rig = Rig()
    rig.app, rig.patches = flux.new(rig.world, "home/app"), []
    flux.report(rig.world, rig.app, "False", "UninstallFailed")
    rig.world.mark(rig.record, "labels", {"status": "uninstalling"})
    rig.world.remove(*(ref for ref in MEMBERS if ref not in left))
    for ref in left:
        rig.adopt(ref)

    async def patch(_kind, namespace, name, *_, **__):
        rig.patches.append(f"{namespace}/{name}")
        return rig.api.body(rig.app)

    rig.api.patch = patch
    return await rig.restart()


async def uninstall(rig, ref=ACCOUNT):
    review = review_of("DELETE", old=rig.api.body(ref))
    review["request"]["userInfo"] = {"username": flux.HELM_CONTROLLER}
    return await rig.review("delete", review)


@in_loop
async def test_the_records_go_at_once_and_flux_is_asked_to_go_on():
    rig = await failed_uninstall(OPERATOR)
    await rig.settle()
    assert (list(rig.deleted), rig.patches) == ([rig.record], ["home/app"])


@in_loop
async def test_a_helm_release_that_waits_to_install_the_same_release_is_asked_too():
    rig = await failed_uninstall(OPERATOR)
    flux.report(rig.world, flux.new(rig.world, "home/new", releaseName="app"), "False", "StateError")
    await rig.settle()
    assert rig.patches == ["home/app", "home/new"]


@in_loop
async def test_the_records_go_in_the_order_of_their_revisions():
    rig = await failed_uninstall(OPERATOR)
    for revision in (10, 9):
        rig.world.release("home/app", revision=revision, status="uninstalling")
        secret = rig.record._replace(name=f"sh.helm.release.v1.app.v{revision}")
        rig.world.bodies[secret]["data"] = rig.world.bodies[rig.record]["data"]
    await rig.settle()
    assert [ref.name.rpartition(".")[2] for ref in rig.deleted] == ["v1", "v9", "v10"]


@in_loop
async def test_a_failed_remediation_is_purged_and_keeps_its_backoff():
    rig = await failed_uninstall(OPERATOR)
    flux.report(rig.world, rig.app, "False", "InstallFailed")
    remediated = {"type": "Remediated", "status": "False", "reason": "UninstallFailed"}
    rig.world.bodies[rig.app]["status"]["conditions"].append(remediated)
    rig.world.sync(rig.app)
    await rig.settle()
    assert (list(rig.deleted), rig.patches) == ([rig.record], [])


async def with_wait_disabled():
    """pruneguard has set `disableWait`. Returns the rig, the HelmRelease's body and the requests to Flux."""
    rig = await failed_uninstall(OPERATOR, ACCOUNT)
    world, body, requests = rig.world, rig.world.bodies[rig.app], []
    flux.change(world, rig.app, uninstall={"keepHistory": True})

    async def patch(_kind, _namespace, _name, changes, *_, dry_run=False):
        if "spec" not in changes:
            requests.append(changes)
        elif not dry_run:
            world.mark(rig.app, "annotations", changes["metadata"]["annotations"])
            flux.change(world, rig.app, uninstall=body["spec"]["uninstall"] | changes["spec"]["uninstall"])
        return rig.api.body(rig.app)

    rig.api.patch = patch
    await rig.settle()
    assert body["spec"]["uninstall"]["disableWait"]
    return rig, body, requests


@in_loop
async def test_an_uninstall_that_keeps_its_history_is_repeated_with_no_wait_and_the_spec_is_put_back():
    rig, body, requests = await with_wait_disabled()
    world = rig.world
    # The attempt that is under way may have read the spec before the change, and would wait.
    assert ((await uninstall(rig)).code, requests) == (403, [])

    flux.report(world, rig.app, "False", "UninstallFailed")
    await rig.settle()
    assert ((await uninstall(rig)).code, len(requests)) == (404, 1)

    world.mark(rig.record, "labels", {"status": "uninstalled"})
    await rig.settle()
    assert body["spec"]["uninstall"] == {"keepHistory": True, "disableWait": None}
    assert (body["metadata"]["annotations"], rig.exists(rig.record)) == ({WAIT_DISABLED_FOR: None}, True)


@pytest.mark.parametrize("settings", [{"audit_only": True}, {"defer": False}], ids=str)
@in_loop
async def test_the_spec_is_put_back_if_pruneguard_is_switched_off_meanwhile(settings):
    rig, body, requests = await with_wait_disabled()
    await rig.restart(**settings)
    await rig.settle()
    assert body["spec"]["uninstall"] == {"keepHistory": True, "disableWait": None}
    assert (rig.exists(rig.record), requests) == (True, [])


@in_loop
async def test_flux_is_asked_only_once_while_the_watch_of_the_records_is_behind():
    rig, _, requests = await with_wait_disabled()
    flux.report(rig.world, rig.app, "False", "UninstallSucceeded")
    await rig.catch_up()
    loop = PostponedDeletes(rig.context)
    for _ in range(3):
        await loop.run_once()
    assert len(requests) == 1


@in_loop
async def test_they_stay_while_the_helm_release_is_suspended():
    rig = await failed_uninstall(OPERATOR)
    flux.change(rig.world, rig.app, suspend=True)
    await rig.settle()
    assert rig.exists(rig.record)

    flux.change(rig.world, rig.app, suspend=False)
    await rig.settle()
    assert not rig.exists(rig.record)


@pytest.mark.parametrize("helm_ends_it", [True, False])
@in_loop
async def test_a_helm_that_has_deleted_the_last_object_gets_time_to_finish(helm_ends_it):
    rig = await failed_uninstall()
    loop = PostponedDeletes(rig.context)
    rig.now += await loop.run_once()  # no watch would wake the loop again
    assert rig.exists(rig.record)

    if helm_ends_it:  # as with --keep-history
        rig.world.mark(rig.record, "labels", {"status": "uninstalled"})
    await loop.run_once()
    assert rig.exists(rig.record) is helm_ends_it


@in_loop
async def test_a_record_that_helm_writes_at_the_last_moment_stays():
    rig = await failed_uninstall(OPERATOR)
    delete = rig.api.delete

    async def after_helm(*args, **options):
        rig.world.mark(rig.record, "labels", {"status": "uninstalled"})
        return await delete(*args, **options)

    rig.api.delete = after_helm
    await rig.settle()
    assert (rig.exists(rig.record), rig.patches) == (True, [])


@in_loop
async def test_a_record_with_a_finalizer_is_deleted_only_once():
    rig = await failed_uninstall(OPERATOR)
    rig.api.remove = lambda ref: rig.world.start_deleting(ref, "example.com/backup")
    await rig.settle()
    assert rig.patches == ["home/app"]


@in_loop
async def test_a_refused_delete_is_repeated_only_after_a_pause():
    rig, tries = await failed_uninstall(OPERATOR), []

    def refuse(ref, _propagation):
        tries.append(ref)
        raise ApiError(403, "forbidden")

    rig.api.before_delete = refuse
    await rig.settle()
    assert tries == [rig.record]
    rig.now += PAUSE_SECONDS
    await rig.settle()
    assert tries == [rig.record] * 2


@pytest.mark.parametrize(
    ("is_deleted", "other", "code"),
    [
        pytest.param(True, {"path": "home/new"}, 403, id="a renamed HelmRelease installs meanwhile"),
        pytest.param(True, {"path": "home/new", "chart": "fork"}, 403, id="so does one of another chart"),
        pytest.param(True, {"path": "ops/new"}, 404, id="one installs into another namespace"),
        pytest.param(True, None, 404, id="nothing installs"),
        pytest.param(False, None, 404, id="the same HelmRelease installs afterwards"),
    ],
)
@in_loop
async def test_a_delay_fails_the_uninstall_only_if_an_install_may_adopt_the_object(is_deleted, other, code):
    rig = Rig()
    world, app = rig.world, flux.new(rig.world, "home/app")
    if is_deleted:
        world.start_deleting(app)
    if other:
        flux.new(world, **other)
    world.mark(rig.record, "labels", {"status": "uninstalling"})
    world.remove(OPERATOR, RESOURCE)
    world.start_deleting(world.add(POD, "ops/op-1", spec={"serviceAccountName": ACCOUNT.name}))
    await rig.restart()

    answer = await uninstall(rig)

    assert (answer.code, list(rig.records("deferral"))) == (code, [ACCOUNT])


@in_loop
async def test_a_review_that_cannot_be_confirmed_still_fails_the_uninstall_for_an_adopted_object():
    rig = Rig()
    rig.world.start_deleting(flux.new(rig.world, "home/app"))
    rig.world.mark(rig.record, "labels", {"status": "uninstalling"})
    rig.adopt(ACCOUNT)
    await rig.restart()

    async def fail(*_, **__):
        raise ApiError(429, "too many requests")

    rig.context.cache.refresh = fail

    assert (await uninstall(rig)).code == 403


@pytest.mark.parametrize("is_seen", [True, False], ids=["the watch has shown that", "it has not"])
@in_loop
async def test_a_repeated_uninstall_is_failed_if_its_record_is_purged_during_the_review(is_seen):
    """Told "not found", it would wait its whole timeout for the adopted object to go."""
    rig = await failed_uninstall(OPERATOR, ACCOUNT)
    rig.world.start_deleting(rig.app)
    await rig.catch_up()
    emit = rig.context.events.emit

    def purge(*args, **options):  # the Event comes after the verdict, and before the response
        rig.world.remove(rig.record)
        if is_seen:
            rig.context.graph.remove(rig.record)
            rig.context.graph.release_contents.clear()
        emit(*args, **options)

    rig.context.events.emit = purge

    assert (await uninstall(rig)).code == 403


async def with_refused_delete(ref):
    """A deleted HelmRelease's uninstall has left an adopted account, and was refused the delete of `ref`."""
    rig = Rig()
    world, app = rig.world, flux.new(rig.world, "home/app")
    flux.report(world, world.start_deleting(app), "False", "UninstallFailed")
    world.mark(rig.record, "labels", {"status": "uninstalling"})
    world.remove(*(one for one in MEMBERS if one not in (ACCOUNT, ref)))
    rig.adopt(ACCOUNT)
    await rig.restart()
    sent = {"user": flux.HELM_CONTROLLER, "source_uid": rig.uid(rig.record), "since": rig.now - 1}
    await rig.context.store.save(Refusal(ref, rig.uid(ref), RELEASE, 1, rig.now - 1, contents=(), **sent))
    return rig


@in_loop
async def test_a_repeated_uninstall_is_failed_for_an_adopted_object_though_its_refused_delete_passes_now():
    rig = await with_refused_delete(ROLE)

    adopted, refused = await uninstall(rig), await uninstall(rig, ROLE)

    assert (adopted.code, bool(refused.refusal)) == (403, False)


@in_loop
async def test_it_runs_its_course_if_the_refused_delete_is_dropped_since_no_purge_would_follow():
    rig = await with_refused_delete(ROLE)
    rig.world.mark(ROLE, "labels", {f"{FLUX}/name": "gone", f"{FLUX}/namespace": "home"})
    await rig.catch_up()

    assert [(await uninstall(rig, one)).code for one in (ACCOUNT, ROLE)] == [404, 404]


@pytest.mark.parametrize(
    ("error", "is_deleted", "code"),
    [
        pytest.param(ApiError(429, "too many requests"), True, 403, id="the API server is busy"),
        pytest.param(TimeoutError(), True, 403, id="time is up"),
        pytest.param(ApiError(403, "forbidden"), True, 404, id="not if it is forbidden"),
        pytest.param(TimeoutError(), False, 404, id="nor in a remediation, which Flux does not repeat"),
    ],
)
@in_loop
async def test_an_uninstall_is_failed_though_the_dry_run_of_its_purge_has_no_answer(error, is_deleted, code):
    rig = await failed_uninstall(OPERATOR, ACCOUNT)
    rig.world.bodies[rig.app]["status"]["lastAttemptedGeneration"] = 1
    rig.world.start_deleting(rig.app) if is_deleted else rig.world.sync(rig.app)
    await rig.catch_up()

    async def fail(*_, **__):
        raise error

    rig.api.delete = fail

    assert (await uninstall(rig)).code == code


@pytest.mark.parametrize("mishap", ["the workload goes before the leader looks", "the first request fails"])
@in_loop
async def test_a_helm_release_that_failed_on_a_held_workload_is_asked_to_try_again(mishap):
    rig, requests = await with_refused_delete(OPERATOR), []
    new = flux.new(rig.world, "ops/new")
    flux.report(rig.world, new, "False", "InstallFailed", f'{OPERATOR.kind} "{OPERATOR.name}" is invalid')

    async def patch(_kind, namespace, *_, **__):
        if namespace == new.namespace:
            requests.append(len(requests) > 0 or mishap != "the first request fails")
            if not requests[-1]:
                raise ApiError(429, "too many requests")
        return rig.api.body(new)

    rig.api.patch = patch
    if mishap == "the first request fails":
        await rig.settle()
    rig.world.remove(OPERATOR)
    await rig.settle()

    assert requests.count(True) == 1


@in_loop
async def test_it_is_asked_only_once_though_the_record_of_the_delete_outlasts_the_workload():
    """Each request resets its failures, and changes it, which starts the leader's next pass."""
    rig, requests = await with_refused_delete(OPERATOR), []
    new = flux.new(rig.world, "ops/new")
    flux.report(rig.world, new, "False", "InstallFailed", f'{OPERATOR.kind} "{OPERATOR.name}" is invalid')

    async def patch(_kind, namespace, *_, **__):
        requests.append(namespace)
        return rig.api.body(new)

    rig.api.patch = patch
    rig.world.remove(OPERATOR)
    rig.api.unlistable.add(OPERATOR.kind)
    await rig.restart()
    await rig.settle()

    assert (list(rig.records("refusal")), requests.count(new.namespace)) == ([OPERATOR], 1)
