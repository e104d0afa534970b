"""How a Flux Kustomization prunes."""

from webhook.diff.predict.pruner import PruneSettings
from webhook.diff.render.model import OWN, Object, Root
from webhook.diff.render.sources import source_ref
from webhook.graph.fields import Json, dig, items, mapping, text
from webhook.graph.refs import KUSTOMIZATION, Ref

_FLUX = "kustomize.toolkit.fluxcd.io"
# Stands for the inventory of a root that is not rendered: it has something to prune.
_UNKNOWN_ENTRY = Ref("Unknown", "", "unknown")


class KustomizationPruner:
    """The `Pruner` of Flux's Kustomizations."""

    naming_fields: tuple[str, ...] = ("path", "targetNamespace", "namePrefix", "nameSuffix")
    keep_mark = f"{_FLUX}/prune: disabled"

    def settings(self, spec: Json) -> PruneSettings:
        return PruneSettings(
            bool(spec.get("prune")), bool(spec.get("suspend")), spec.get("deletionPolicy") == "Orphan"
        )

    def as_live(self, root: Root, body: Json, cluster: str) -> Json:
        spec = mapping(body, "spec")
        # In the graph of the cluster that it deploys to, a remote Kustomization prunes like any other.
        if root.cluster == cluster:
            spec = {key: value for key, value in spec.items() if key != "kubeConfig"}
        return body | {"spec": spec, "status": inventory_of(root)}

    def is_forced(self, root: Root, old: Object, new: Object) -> bool:
        """Not if Flux does not apply the update at all. A mark for force on the live object counts too."""
        if _marks(new, "ssa") & {"ifnotpresent", "ignore"} or "disabled" in _marks(new, "reconcile"):
            return False
        return dig(root.body, "spec", "force") is True or "enabled" in _marks(old, "force") | _marks(
            new, "force"
        )

    def races(self, before: Root, after: Root) -> bool:
        """A new revision starts it at the same time as its parent, unless it depends on that."""
        spec = mapping(before.body, "spec")
        prunes, is_suspended, _ = self.settings(spec)
        is_early = before.parent not in (None, *depends_on(before.ref, spec))
        return prunes and not is_suspended and spec != after.body.get("spec") and is_early

    def hands_over(self, old: Root, new: Root) -> bool:
        return old.cluster == OWN and new.ref.kind == KUSTOMIZATION and _source_of(old) == _source_of(new)


def inventory_of(root: Root) -> Json:
    """The status in which Flux, or the Flux Operator, lists the root's objects."""
    entries = [
        {"id": f"{ref.namespace}_{ref.name}_{ref.kind.partition('.')[2]}_{ref.short_kind}"}
        for ref in ([_UNKNOWN_ENTRY] if root.objects is None else root.objects)
    ]
    return {"inventory": {"entries": entries}}


def _source_of(root: Root) -> Ref:
    return source_ref(mapping(root.body, "spec", "sourceRef"), root.ref.namespace)


def depends_on(ref: Ref, spec: Json) -> list[Ref]:
    """What a Kustomization or a HelmRelease names under `dependsOn`."""
    return [
        Ref(ref.kind, text(one, "namespace") or ref.namespace, text(one, "name"))
        for one in items(spec, "dependsOn")
    ]


def _marks(found: Object, name: str) -> set[str]:
    return {
        text(found.body, "metadata", place, f"{_FLUX}/{name}").lower() for place in ("labels", "annotations")
    }
