"""Stands in for controllers whose clean-up reads or creates other objects, and cannot finish without them.

Each function says whether the clean-up of one deleted object can succeed now. `finalizing` runs it. These
controllers use the lab's own token, and have no workload.
"""

from collections.abc import Callable

from lab.api import Api, Object
from lab.standins.loop import Loop
from lab.standins.metadata import manifest
from lab.standins.operator import keep_finalizer

RETRY_SECONDS = 0.2
CanFinish = Callable[[Api, Object], bool]


def finalizing(api: Api, kind: str, finalizer: str, can_finish: CanFinish, labels: str | None = None) -> Loop:
    def reconcile(obj: Object) -> float | None:
        if "deletionTimestamp" in obj["metadata"] and not can_finish(api, obj):
            return RETRY_SECONDS
        keep_finalizer(api, obj, finalizer, "manager")
        return None

    return Loop(api, kind, reconcile, labels=labels)


def reads_credentials(api: Api, obj: Object) -> bool:
    """An operator that no profile knows: `spec.backendConfigRef` leads to a `spec.secretRef`."""
    namespace, group = obj["metadata"]["namespace"], obj["apiVersion"].partition("/")[0]
    config = api.get(f"BackendConfig.{group}", obj["spec"]["backendConfigRef"]["name"], namespace)
    return bool(config and api.get("Secret", config["spec"]["secretRef"]["name"], namespace))


def connects_as_crossplane(api: Api, obj: Object) -> bool:
    """A Crossplane v2 provider applies a ProviderConfigUsage, and reads the ProviderConfig and its Secret."""
    namespace, group = obj["metadata"]["namespace"], provider_group(obj)
    if not api.get(f"ProviderConfigUsage.{group}", obj["metadata"]["uid"], namespace):
        api.create(usage_of(obj))
    config = api.get(f"ProviderConfig.{group}", obj["spec"]["providerConfigRef"]["name"], namespace)
    return bool(config and api.get("Secret", config["spec"]["credentials"]["secretRef"]["name"], namespace))


def provider_group(managed: Object) -> str:
    return str(managed["apiVersion"].partition("/")[0].partition(".")[2])


def usage_of(managed: Object) -> Object:
    metadata = managed["metadata"]
    return manifest(
        f"{provider_group(managed)}/v1/ProviderConfigUsage", metadata["uid"], metadata["namespace"]
    )


def starts_runner(api: Api, obj: Object) -> bool:
    """Tofu Controller starts a Pod beside the object. A dry run meets the same admission as that."""
    spec = {"serviceAccountName": "tf-runner", "containers": [{"name": "runner", "image": "lab.invalid/app"}]}
    return bool(
        api.create(manifest("v1/Pod", "runner", obj["metadata"]["namespace"], spec=spec), dry_run=True)
    )


def finds_class(api: Api, obj: Object) -> bool:
    """The AWS Load Balancer Controller's webhook rejects an update of an Ingress whose class has gone."""
    return api.get("IngressClass.networking.k8s.io", obj["spec"]["ingressClassName"]) is not None
