"""What Argo CD does for an Application that is being deleted: its delete hooks, and its objects by waves."""

from lab.api import Api, Object
from lab.argocd.objects import FINALIZER, annotation
from lab.standins.argocd.clusters import Cluster
from lab.standins.argocd.resources import Identity, delete_policies, health, hook_types, option, wave
from lab.standins.metadata import add_finalizer, has_finalizer, is_deleting, remove_finalizer

HOOK_FINALIZERS = {
    "PreDelete": "pre-delete-finalizer.argocd.argoproj.io",
    "PostDelete": "post-delete-finalizer.argocd.argoproj.io",
}
_BACKGROUND = f"{FINALIZER}/background"


class DeletionError(Exception):
    """A delete was refused, or a hook has failed."""


def is_confirmed(application: Object, since: str) -> bool:
    return annotation(application, "argocd.argoproj.io/deletion-approved") >= since


def keep_hook_finalizers(api: Api, application: Object, targets: list[Object]) -> None:
    for hook_type, finalizer in HOOK_FINALIZERS.items():
        change = add_finalizer if any(hook_type in hook_types(obj) for obj in targets) else remove_finalizer
        for name in (finalizer, f"{finalizer}/cleanup"):
            change(api, application, name)


def finished_finalizer(cluster: Cluster, application: Object, targets: list[Object]) -> str | None:
    """Work on the Application's next finalizer, and return it if that work is done."""
    own = [one.obj for one in cluster.compare(application, [])]
    before, after = HOOK_FINALIZERS.values()
    steps = {
        before: lambda: _run_hooks(cluster, targets, "PreDelete"),
        FINALIZER: lambda: _delete_wave(cluster, application, own),
        _BACKGROUND: lambda: _delete_wave(cluster, application, own),
        after: lambda: _run_hooks(cluster, targets, "PostDelete"),
        f"{before}/cleanup": lambda: _delete_hooks(cluster, own, "PreDelete"),
        f"{after}/cleanup": lambda: _delete_hooks(cluster, own, "PostDelete"),
    }
    finalizer = next((name for name in steps if has_finalizer(application, name)), None)
    return finalizer if finalizer and steps[finalizer]() else None


def _delete_wave(cluster: Cluster, application: Object, own: list[Object]) -> bool:
    if any(map(is_deleting, own)):  # it then sends no delete at all, not even one that was refused
        return False
    options = application["spec"].get("syncPolicy", {}).get("syncOptions")
    left = [
        obj
        for obj in own
        if obj["metadata"]["uid"] != application["metadata"]["uid"]
        and option(obj, "Delete", options) != "false"
        and annotation(obj, "helm.sh/resource-policy") != "keep"
    ]
    needs_confirming = any(option(obj, "Delete", options) == "confirm" for obj in left)
    if needs_confirming and not is_confirmed(application, application["metadata"]["deletionTimestamp"]):
        return False
    first = [obj for obj in left if wave(obj) == max(map(wave, left))]
    errors = cluster.delete(first, "Background" if has_finalizer(application, _BACKGROUND) else "Foreground")
    if any(errors):
        raise DeletionError(next(filter(None, errors)))
    return not left


def _run_hooks(cluster: Cluster, targets: list[Object], hook_type: str) -> bool:
    """These hooks are created plainly: with no field manager, and no finalizer to outlast a short TTL."""
    hooks = [obj for obj in targets if hook_type in hook_types(obj)]
    live = [cluster.get(Identity.of(obj)) or cluster.api.create(obj) for obj in hooks]
    if failed := [obj for obj in live if health(obj) == "Degraded"]:
        cluster.delete(failed, "Background")
        raise DeletionError(f"{hook_type} hook(s) failed: {failed[0]['metadata']['name']}")
    return all(health(obj) == "Healthy" for obj in live)


def _delete_hooks(cluster: Cluster, own: list[Object], hook_type: str) -> bool:
    hooks = [obj for obj in own if hook_type in hook_types(obj) and "HookSucceeded" in delete_policies(obj)]
    cluster.delete([obj for obj in hooks if not is_deleting(obj)], "Background")
    return not hooks
