"""Argo CD's Applications and sets in a `World`, with the status that its controllers write."""

from tests.support.worlds.deployers import ARGO_FINALIZER, TRACKING
from tests.support.worlds.world import APPLICATION, NOW
from webhook.formatting.text import timestamp
from webhook.postponed.checks import status_of_delete
from webhook.postponed.record import Postponed, pending_delete_for

ARGO_CD = "system:serviceaccount:argocd:argocd-application-controller"
SET_CONTROLLER = "system:serviceaccount:argocd:argocd-applicationset-controller"
ON_SPOKE = "system:serviceaccount:kube-system:argocd-manager"
URL = "https://git.example.com/fleet.git"
HEALING = {"prune": True, "selfHeal": True}
DENIED = ("SyncFailed", 'admission webhook "delete.pruneguard.io" denied the request: no')
SKIPPED = ("PruneSkipped", "ignored (requires pruning)")


def ago(seconds):
    return timestamp(NOW - seconds)


def entry(ref, **fields):
    group = ref.kind.partition(".")[2]
    return {"group": group, "kind": ref.short_kind, "namespace": ref.namespace, "name": ref.name, **fields}


def track(world, name, *members):
    for one in members:
        world.mark(one, "annotations", {TRACKING: f"{name}:/{one.short_kind}:{one.namespace}/{one.name}"})


def app(
    world, name, *, has=(), drops=(), wants=(), at="new", automated=HEALING, url=URL, owners=(), **status
):
    """An Application that was compared with the revision `at` ten seconds ago.

    It tracks what it `has` and what it `drops` from Git. What it `wants` is out of sync.
    """
    track(world, name, *has, *drops)
    source = {"repoURL": url, "path": name}
    resources = [
        *(entry(one, status="Synced") for one in has),
        *(entry(one, status="OutOfSync", requiresPruning=True) for one in drops),
        *(entry(one, status="OutOfSync") for one in wants),
    ]
    compared = {"status": "OutOfSync", "revision": at, "comparedTo": {"source": source}}
    return world.add(
        APPLICATION,
        f"argocd/{name}",
        finalizers=[ARGO_FINALIZER],
        owners=owners,
        spec={
            "source": source,
            "destination": {"name": "in-cluster"},
            "syncPolicy": {"automated": automated},
        },
        status={"resources": resources, "sync": compared, "reconciledAt": ago(10), **status},
    )


def uncompared(world, name, age=1, url=URL):
    ref = app(world, name, url=url)
    del world.bodies[ref]["status"]
    world.metadata(ref)["creationTimestamp"] = ago(age)
    return world.sync(ref)


def failing(world, ref, since, kind="ComparisonError"):
    status = world.bodies[ref]["status"]
    status["conditions"] = [{"type": kind, "lastTransitionTime": ago(since)}]
    status["sync"]["status"] = "Unknown"
    return world.sync(ref)


def syncing(world, ref, revision="new", **sync):
    """Start a sync that prunes."""
    operation = {"sync": {"revision": revision, "prune": True, **sync}, "retry": {"limit": 5}}
    world.bodies[ref]["operation"] = operation
    state = {"phase": "Running", "startedAt": ago(5), "operation": operation}
    world.bodies[ref]["status"]["operationState"] = state
    return world.sync(ref)


def ended(world, ref, phase="Succeeded", results=None, message=""):
    """End the running attempt. With the phase `Running`, a retry is to follow."""
    body = world.bodies[ref]
    state = body["status"]["operationState"]
    outcomes = [entry(one, status=status, message=text) for one, (status, text) in (results or {}).items()]
    result = {"revision": body["operation"]["sync"]["revision"], "source": body["spec"]["source"]}
    state |= {"phase": phase, "message": message, "finishedAt": ago(4)}
    state["syncResult"] = result | {"resources": outcomes}
    if phase != "Running":
        del body["operation"]
    if phase == "Succeeded":
        body["status"]["history"] = [{"deployedAt": ago(4)}]
    return world.sync(ref)


def synced(world, ref):
    return ended(world, syncing(world, ref))


def application_set(world, name, *generators, annotations=None):
    spec = {"generators": list(generators)}
    return world.add("ApplicationSet.argoproj.io", f"argocd/{name}", spec=spec, annotations=annotations)


def refuse(world, ref, user=ARGO_CD):
    """Review a delete that is to be denied, and store its record."""
    verdict = world.judge(ref, user=user)
    assert verdict.refuses and verdict.sender
    world.graph.records.put(pending_delete_for(verdict, verdict.sender, "Foreground", 3600))
    return verdict


def statuses(world):
    return [status_of_delete(world.view(), Postponed.of(one)) for one in world.graph.records.all_pending()]
