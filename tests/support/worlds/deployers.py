"""The roots and controllers of Flux, the Flux Operator and Argo CD in a `World`."""

from tests.support.worlds.world import APPLICATION, inventory_entry

ARGO_FINALIZER = "resources-finalizer.argocd.argoproj.io"
FLUX_FINALIZER = "finalizers.fluxcd.io"
TRACKING = "argocd.argoproj.io/tracking-id"
OPERATOR = "fluxcd.controlplane.io"
RESOURCE_SET, FLUX_INSTANCE = f"ResourceSet.{OPERATOR}", f"FluxInstance.{OPERATOR}"


def application(world, path, *members, finalizers=(ARGO_FINALIZER,), owners=(), **spec):
    """Add an Application that lists these objects. It does not mark them."""
    resources = [
        {
            "kind": one.short_kind,
            "group": one.kind.partition(".")[2],
            "name": one.name,
            "namespace": one.namespace,
        }
        for one in members
    ]
    spec |= {"destination": {"name": "in-cluster"}}
    return world.add(
        APPLICATION, path, finalizers=finalizers, owners=owners, spec=spec, status={"resources": resources}
    )


def operator_root(world, kind, path, *members, **spec):
    """Add a ResourceSet or a FluxInstance that has applied these objects."""
    namespace, name = path.split("/")
    prefix = f"resourceset.{OPERATOR}" if kind == RESOURCE_SET else OPERATOR
    for member in members:
        world.mark(member, "labels", {f"{prefix}/name": name, f"{prefix}/namespace": namespace})
    status = {"inventory": {"entries": [inventory_entry(member) for member in members]}}
    return world.add(kind, path, finalizers=[f"{OPERATOR}/finalizer"], spec=spec, status=status)


def reconciled(world, ref, finalizers=(FLUX_FINALIZER,)):
    """Make a Kustomization or a HelmRelease one that Flux has worked on."""
    world.metadata(ref)["finalizers"] = list(finalizers)
    world.bodies[ref].setdefault("status", {})["conditions"] = [{"type": "Ready", "status": "True"}]
    return world.sync(ref)


def kustomize_controller(world, namespace="flux-system"):
    """Add it, and return its Deployment, account, ClusterRole, binding and Secret."""
    path = f"{namespace}/kustomize-controller"
    return world.operator(path, group="kustomize.toolkit.fluxcd.io", resource="kustomizations")


def definition(world, kind):
    """Add the CRD of a namespaced kind."""
    name, _, group = kind.partition(".")
    names = {"kind": name, "plural": f"{name.lower()}s"}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": names,
        "versions": [{"name": "v1", "served": True, "storage": True}],
    }
    return world.add("CustomResourceDefinition.apiextensions.k8s.io", f"{names['plural']}.{group}", spec=spec)
