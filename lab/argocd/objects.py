"""Argo CD's kinds and marks, and the few readings of them that the stand-ins and the scenarios share."""

from lab.api import Object

APPLICATION = "argoproj.io/v1alpha1/Application"
APPLICATION_SET = "argoproj.io/v1alpha1/ApplicationSet"
PROJECT = "argoproj.io/v1alpha1/AppProject"

FINALIZER = "resources-finalizer.argocd.argoproj.io"
HOOK = "argocd.argoproj.io/hook"
REFRESH = "argocd.argoproj.io/refresh"
REFRESH_SET = "argocd.argoproj.io/application-set-refresh"
SKIP = "argocd.argoproj.io/skip-reconcile"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
TRACKING = "argocd.argoproj.io/tracking-id"
WAVE = "argocd.argoproj.io/sync-wave"
# The lab's own label. It gives an Application or a set to one installation, and hides it from the others.
INSTANCE = "lab.pruneguard.io/argocd"

IN_CLUSTER = "https://kubernetes.default.svc"
# The names of the programs, and of their ServiceAccounts.
CONTROLLER = "argocd-application-controller"
SET_CONTROLLER = "argocd-applicationset-controller"


def annotation(obj: Object, key: str) -> str:
    return str(obj["metadata"].get("annotations", {}).get(key, ""))


def operation_state(application: Object) -> Object:
    """The running or the last sync, with its `phase` and `message`. Empty before the first."""
    return dict(application.get("status", {}).get("operationState", {}))


def listed(application: Object) -> list[Object]:
    return list(application.get("status", {}).get("resources") or [])


def compared_revision(application: Object) -> str:
    return str(application.get("status", {}).get("sync", {}).get("revision", ""))


def automated(application: Object) -> Object | None:
    """The policy for automatic syncs, if they are switched on."""
    policy = application["spec"].get("syncPolicy", {}).get("automated")
    return dict(policy) if policy is not None and policy.get("enabled", True) else None


def has_attempted(application: Object) -> bool:
    """Whether the last sync was of the revision and the source that were last compared."""
    result = operation_state(application).get("syncResult", {})
    compared = compared_revision(application), application["spec"]["source"]
    return bool((result.get("revision"), result.get("source")) == compared)


def has_drift_to_sync(application: Object) -> bool:
    """Whether it is out of sync in a way that its automated policy covers."""
    policy = automated(application)
    drifted = [one for one in listed(application) if one.get("status") == "OutOfSync"]
    return policy is not None and any(
        policy.get("prune") or not one.get("requiresPruning") for one in drifted
    )
