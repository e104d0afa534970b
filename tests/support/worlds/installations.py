"""HelmReleases in a `World`, with the status that helm-controller gives them."""

from tests.support.worlds.rollouts import FINALIZER, at
from webhook.graph.records import ReleaseContents
from webhook.graph.refs import HELM_RELEASE, SECRET, Ref

HELM_CONTROLLER = "system:serviceaccount:flux-system:helm-controller"


def new(world, path, chart="app", seconds_ago=0, **spec):
    """Add a HelmRelease that has installed nothing yet."""
    ref = world.add(
        HELM_RELEASE, path, finalizers=[FINALIZER], spec={"chart": {"spec": {"chart": chart}}, **spec}
    )
    world.metadata(ref).update(generation=1, creationTimestamp=at(seconds_ago))
    return report(world, ref, "Unknown", "Progressing")


def installed(world, path, *members, **spec):
    """Add a HelmRelease that was created a day ago, and has installed these objects."""
    ref = new(world, path, seconds_ago=86400, **spec)
    install(world, ref, *members)
    return ref


def install(world, ref, *members, status="deployed", ready=("True", "InstallSucceeded"), message=""):
    """Have a HelmRelease install its present spec, and take these objects over. Returns the release."""
    spec = world.bodies[ref]["spec"]
    name, target = spec.get("releaseName", ref.name), spec.get("targetNamespace", ref.namespace)
    storage = spec.get("storageNamespace", ref.namespace)
    release = _record(world, f"{storage}/{name}", members, status)
    for member in members:
        marks = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": target}
        world.mark(member, "annotations", marks)
    world.bodies[ref]["status"].update(
        storageNamespace=storage, history=[{"name": name, "namespace": target}]
    )
    report(world, ref, *ready, message)
    return release


def fail_to_install(world, ref, *members, message=""):
    return install(world, ref, *members, status="failed", ready=("False", "InstallFailed"), message=message)


def change(world, ref, **spec):
    world.bodies[ref]["spec"].update(spec)
    world.metadata(ref)["generation"] += 1
    world.metadata(ref)["managedFields"] = [{"time": at(0), "fieldsV1": {"f:spec": {}}}]
    return world.sync(ref)


def begin_uninstall(world, ref):
    [release] = world.graph.get(ref).inventories[0].refs
    return _record(world, release.path, world.graph.release_contents[release].members, "uninstalling")


def report(world, ref, status, reason, message=""):
    fields = {"status": status, "reason": reason, "message": message}
    fields["observedGeneration"] = world.metadata(ref)["generation"]
    conditions = [{"type": name, **fields} for name in ("Ready", "Released")]
    world.bodies[ref].setdefault("status", {})["conditions"] = conditions
    return world.sync(ref)


def give_up(world, ref):
    """Have helm-controller find that the release which it is to keep has been left `uninstalling`."""
    report(world, ref, "False", "UninstallFailed")
    world.bodies[ref]["status"]["conditions"][0]["reason"] = "StateError"
    return world.sync(ref)


def _record(world, path, members, status):
    release = world.release(path, status=status)
    secret = Ref(SECRET, release.namespace, world.graph.get(release).details.secret)
    world.metadata(secret)["creationTimestamp"] = at(10)
    world.sync(secret)
    uid = world.graph.get(release).uid
    world.graph.release_contents[release] = ReleaseContents(uid, frozenset(members), frozenset())
    return release
