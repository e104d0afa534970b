"""Claims, volumes and Crossplane's resources in a `World`."""

from webhook.graph import refs
from webhook.graph.names import CONFIRM_DELETE, PROTECT
from webhook.graph.refs import ApiKind, Ref

BUCKET = "Bucket.s3.example.com"


def claim(world, path, size="10Gi", policy="Delete", **options):
    """A bound claim. `volume_of` gives its volume."""
    namespace, name = path.split("/")
    spec = {
        "claimRef": {"namespace": namespace, "name": name},
        "persistentVolumeReclaimPolicy": policy,
        "capacity": {"storage": size},
    }
    volume = world.add(refs.VOLUME, f"{namespace}-{name}", spec=spec, status={"phase": "Bound"})
    status = {"phase": "Bound", "capacity": {"storage": size}}
    return world.add(refs.CLAIM, path, spec={"volumeName": volume.name}, status=status, **options)


def volume_of(claim):
    return Ref(refs.VOLUME, "", f"{claim.namespace}-{claim.name}")


def serve(world, kind, *categories, namespaced=True):
    """Make a kind known with its categories, as its CRD would."""
    plural = f"{kind.partition('.')[0].lower()}s"
    world.graph.kinds[kind] = ApiKind(kind, "v1", plural, namespaced, categories=categories)


def protect(world, ref, value="true"):
    return world.mark(ref, "labels", {PROTECT: value})


def confirm(world, ref, reason="it has moved"):
    return world.mark(ref, "annotations", {CONFIRM_DELETE: reason})
