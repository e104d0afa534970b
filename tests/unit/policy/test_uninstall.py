"""What a `helm uninstall` gets: a deferral where it will finish by itself, and otherwise a denial."""

import pytest

from tests.support.worlds.world import FINALIZER, NOW, WIDGET, World
from webhook.graph import refs
from webhook.graph.records import Controller, Observation, Refusal, ReleaseContents

HOOK = {"helm.sh/hook": "post-install"}


@pytest.fixture
def world():
    world = World()
    world.namespace("app")
    world.parts = world.operator("app/web")
    world.deployment, world.account = world.parts[:2]
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(world.deployment, "web", "x"),)))
    return world


def uninstall(world, *members, **options):
    return world.uninstall("app/web", *members, **options)


def pod(world, **options):
    return world.add(refs.POD, "app/web-1", spec={"serviceAccountName": "web"}, **options)


def test_a_running_pod_holds_nothing(world):
    pod(world, owners=[world.deployment])
    assert world.outcome(world.account) == "allow"


@pytest.mark.parametrize(("age", "outcome"), [(59, "deny"), (61, "allow")])
def test_a_terminating_pod_holds_its_account_for_a_minute_but_not_its_rbac(world, age, outcome):
    world.start_deleting(pod(world), at=NOW - age)
    assert world.outcome(world.account) == outcome
    assert world.outcome(world.parts[3]) == "allow"


def test_an_upgrade_may_rename_the_account_of_a_terminating_pod(world):
    world.start_deleting(pod(world))
    world.release("app/web", world.account, status="pending-upgrade")
    assert world.outcome(world.account) == "warn"


@pytest.mark.parametrize(
    ("starter", "request_", "outcome"),
    [
        pytest.param("ana", {"user": "ana"}, "defer", id="the user who began it"),
        pytest.param("ana", {"user": "bo"}, "deny", id="anyone else is denied"),
        pytest.param("ana", {"user": "ana", "may_defer": False}, "deny", id="deferral is off"),
        pytest.param(
            "system:kube-controller-manager",
            {"user": "system:kube-controller-manager"},
            "deny",
            id="never Kubernetes' own controllers",
        ),
    ],
)
def test_who_is_deferred_before_the_pods_are_even_marked(world, starter, request_, outcome):
    pod(world, owners=[world.deployment])
    uninstall(world, *world.parts, user=starter)
    assert world.outcome(world.account, **request_) == outcome


def test_an_unfinished_hook_holds_account_rbac_and_mounts_but_is_never_held_itself(world):
    template = world.bodies[world.deployment]["spec"]
    job = world.add(refs.JOB, "app/migrate", annotations=HOOK, spec=template)
    assert [world.outcome(part) for part in world.parts[1:]] == ["deny"] * 4
    assert world.outcome(world.account, user="system:serviceaccount:app:web") == "warn"
    assert world.outcome(refs.namespace_ref("app")) == "allow"
    assert world.outcome(world.mark(world.account, "annotations", HOOK)) == "allow"

    world.bodies[job]["status"] = {"conditions": [{"type": "Failed", "status": "True"}]}
    world.sync(job)

    assert [world.outcome(part) for part in world.parts[1:]] == ["allow"] * 4


@pytest.mark.parametrize(
    ("where", "outcome"),
    [
        pytest.param("release", "defer", id="the release deletes it"),
        pytest.param("namespace", "defer", id="the release deletes its Namespace"),
        pytest.param("outside", "deny", id="it stays"),
        pytest.param("kept", "deny", id="the release keeps it"),
    ],
)
def test_a_controller_whose_resource(world, where, outcome):
    home = world.namespace("data")
    keep = {"helm.sh/resource-policy": "keep"} if where == "kept" else {}
    widget = world.add(WIDGET, "data/one", finalizers=[FINALIZER], annotations=keep)
    if where == "kept":
        world.release("app/web", widget)
    uninstall(world, *world.parts, *{"release": [widget], "namespace": [home]}.get(where, []))
    assert [world.outcome(part, user="ana") for part in world.parts] == [outcome] * 5


def test_what_the_pre_delete_hooks_need_is_held_only_if_the_uninstall_is_refused(world):
    cleaner = world.add(refs.ACCOUNT, "app/cleaner")
    release = uninstall(world, *world.parts, cleaner, hook_needs=[cleaner])
    assert world.outcome(cleaner, user="ana") == "allow"

    widget = world.add(WIDGET, "app/one", finalizers=[FINALIZER])
    assert world.outcome(cleaner, user="ana") == "deny"

    attempt = world.graph.get(release).version
    world.graph.records.put(Refusal(world.deployment, "uid", release, attempt, NOW))
    world.remove(widget)
    assert world.outcome(cleaner, user="ana") == "deny"
    uninstall(world, *world.parts, cleaner, hook_needs=[cleaner])
    assert world.outcome(cleaner, user="ana") == "allow"


def test_a_helm_release_that_is_stored_beside_its_flux_object_is_found(world):
    world.add(WIDGET, "app/one", finalizers=[FINALIZER])
    world.release("app/web", *world.parts)
    world.remove(refs.Ref(refs.SECRET, "app", "sh.helm.release.v1.web.v1"))
    world.release("flux-system/web")
    spec = {"releaseName": "web", "targetNamespace": "app"}
    assert (
        world.outcome(world.add("HelmRelease.helm.toolkit.fluxcd.io", "flux-system/x", spec=spec)) == "deny"
    )


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("HelmRelease.helm.toolkit.fluxcd.io", {}),
        ("App.application.giantswarm.io", {"namespace": "app", "kubeConfig": {"inCluster": True}}),
    ],
)
@pytest.mark.parametrize(("is_in_release", "outcome"), [(True, "allow"), (False, "deny")])
def test_the_installer_of_an_operator_may_go_only_with_its_resources(
    world, kind, spec, is_in_release, outcome
):
    widget = world.add(WIDGET, "app/one", finalizers=[FINALIZER])
    world.release("app/web", *world.parts, *[widget] * is_in_release)
    assert world.outcome(world.add(kind, "app/web", spec=spec)) == outcome


def test_a_pod_whose_distant_owner_is_still_finalizing_does_not_hold_its_account(world):
    owner = world.add("Gadget.example.com", "app/one")
    pod(world, owners=[world.add("Deployment.apps", "app/made", owners=[owner])])
    world.start_deleting(owner, "example.com/cleanup")
    assert world.outcome(world.account) == "allow"


def test_a_rollback_may_delete_what_a_stuck_hook_mounts(world):
    world.add(refs.JOB, "app/migrate", annotations=HOOK, spec=world.bodies[world.deployment]["spec"])
    world.release("app/web", *world.parts, status="pending-rollback")
    assert world.outcome(world.parts[4]) == "warn"


def test_a_clean_up_hook_may_delete_what_its_uninstall_would_delete_next(world):
    template = {"template": {"spec": {"serviceAccountName": "cleaner"}}}
    world.add(refs.JOB, "app/clean", annotations=HOOK, spec=template)
    uninstall(world, *world.parts, world.add(WIDGET, "app/one", finalizers=[FINALIZER]))
    assert world.outcome(world.deployment, user="bo") == "deny"
    assert world.outcome(world.deployment, user="system:serviceaccount:app:cleaner") == "warn"


@pytest.mark.parametrize(("has_pre_delete_hook", "outcome"), [(False, "deny"), (True, "warn")])
def test_a_helm_release_object_may_go_if_a_pre_delete_hook_could_remove_the_dependent(
    world, has_pre_delete_hook, outcome
):
    world.add(WIDGET, "app/one", finalizers=[FINALIZER])
    release = world.release("app/web", *world.parts)
    manifest = ReleaseContents(
        world.graph.get(release).uid, frozenset(world.parts), frozenset(), has_pre_delete_hook
    )
    world.graph.release_contents[release] = manifest
    assert world.outcome(world.add("HelmRelease.helm.toolkit.fluxcd.io", "app/web")) == outcome


def test_a_namespace_that_holds_its_own_helm_release_object_cannot_count_on_the_uninstall(world):
    world.namespace("data")
    world.release("app/web", *world.parts, world.add(WIDGET, "data/one", finalizers=[FINALIZER]))
    installer = world.add("HelmRelease.helm.toolkit.fluxcd.io", "app/web")
    assert world.outcome(installer) == "allow"
    assert world.outcome(refs.namespace_ref("app")) == "deny"


def test_a_release_takes_what_its_record_lists_whatever_the_live_objects_say(world):
    kept = world.add("PersistentVolumeClaim", "app/kept", annotations={"helm.sh/resource-policy": "keep"})
    moved = world.add("PersistentVolumeClaim", "app/moved")
    release = uninstall(world, kept, moved)
    world.release("app/other", moved)
    assert set(world.judge(release).cascade.nodes) == {release, kept, moved}
