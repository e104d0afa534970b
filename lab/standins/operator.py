"""Stands in for any operator that finalizes its resources, in the way that Kubebuilder teaches.

It adds its finalizer to each live object by an update, and removes it from each deleted one. It does so under
its Pod's token, so it stops working with the Pod, the ServiceAccount or the RBAC. Its container's variables
are `KIND` (as `Widget.example.com`), `FINALIZER` and, if it is to watch only one, `WATCH_NAMESPACE`. The
clean-up of an object takes for as long as it has the annotation `lab.invalid/slow`. With `READS`, it also
needs the ConfigMap of that name beside the operator, as Argo CD needs `argocd-cm`.
"""

from lab.api import Api, Object
from lab.standins.kubelet.container import Container, Program
from lab.standins.loop import Loop

IMAGE = "lab.invalid/operator"
SLOW = "lab.invalid/slow"


def keep_finalizer(api: Api, obj: Object, finalizer: str, manager: str) -> None:
    """Have the finalizer on the object until it is deleted, and no longer."""
    metadata = obj["metadata"]
    present, wanted = finalizer in metadata.get("finalizers", []), "deletionTimestamp" not in metadata
    if present != wanted and (wanted or SLOW not in metadata.get("annotations", {})):
        others = [name for name in metadata.get("finalizers", []) if name != finalizer]
        metadata["finalizers"] = [*others, finalizer] if wanted else others
        api.update(obj, manager=manager)


def _operate(container: Container) -> int:
    api, env = container.api, container.env

    def reconcile(obj: Object) -> None:
        if "READS" in env:
            api.require("ConfigMap", env["READS"], container.namespace)
        keep_finalizer(api, obj, env["FINALIZER"], "manager")

    with Loop(api, env["KIND"], reconcile, namespace=env.get("WATCH_NAMESPACE"), on_error=container.log):
        return container.run_until_stopped()


PROGRAMS: dict[str, Program] = {IMAGE: _operate}
