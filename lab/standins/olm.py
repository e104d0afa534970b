"""Stands in for the two programs in the Operator Lifecycle Manager's image.

`/bin/catalog` creates a ClusterServiceVersion, with no owner, for each Subscription. `/bin/olm` follows
`processFinalizer` in OLM's olm/operator.go: it adds `csv-cleanup` by an update, and removes it on deletion
after clearing the cluster-wide RBAC and webhooks of that version. Both work under their Pod's token, in all
namespaces unless `--watchedNamespaces` names one. The operator that a ClusterServiceVersion describes is not
deployed.
"""

import functools

from lab.api import Api, Object, address
from lab.standins.kubelet.container import Container, Program
from lab.standins.kubelet.podstatus import now
from lab.standins.loop import Loop
from lab.standins.operator import keep_finalizer

IMAGE = "quay.io/operator-framework/olm"
GROUP = "operators.coreos.com"
FINALIZER = f"{GROUP}/csv-cleanup"
CSV = f"ClusterServiceVersion.{GROUP}"
SUBSCRIPTION = f"Subscription.{GROUP}"
_CLEARED = (
    "ClusterRoleBinding",
    "ClusterRole",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
)


def _subscribe(api: Api, subscription: Object) -> None:
    if subscription.get("status", {}).get("installedCSV"):
        return
    package, namespace = subscription["spec"]["name"], subscription["metadata"]["namespace"]
    name = f"{package}.v0.1.0"
    if not api.get(CSV, name, namespace):
        version = {
            "apiVersion": f"{GROUP}/v1alpha1",
            "kind": "ClusterServiceVersion",
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"displayName": package, "install": {"strategy": "deployment"}},
        }
        api.create(version, manager="catalog")
    status = {"currentCSV": name, "installedCSV": name, "state": "AtLatestKnown", "lastUpdated": now()}
    api.patch_status(*address(subscription), status)


def _finalize(api: Api, version: Object) -> None:
    metadata = version["metadata"]
    if "deletionTimestamp" in metadata and FINALIZER in metadata.get("finalizers", []):
        owned = f"olm.owner={metadata['name']},olm.owner.namespace={metadata['namespace']}"
        for kind in _CLEARED:
            api.request("DELETE", api.discovery.resolve(kind).path(None), query={"labelSelector": owned})
    keep_finalizer(api, version, FINALIZER, "olm")


def _run(container: Container) -> int:
    api, command = container.api, container.command
    kind, reconcile = (SUBSCRIPTION, _subscribe) if command[:1] == ["/bin/catalog"] else (CSV, _finalize)
    namespace = (
        command[command.index("--watchedNamespaces") + 1] if "--watchedNamespaces" in command else None
    )
    with Loop(api, kind, functools.partial(reconcile, api), namespace=namespace, on_error=container.log):
        return container.run_until_stopped()


PROGRAMS: dict[str, Program] = {IMAGE: _run}
