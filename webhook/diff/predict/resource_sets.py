"""How the Flux Operator prunes what leaves a ResourceSet."""

from webhook.diff.predict.kustomizations import inventory_of
from webhook.diff.predict.pruner import PruneSettings
from webhook.diff.render.model import Object, Root
from webhook.diff.render.resource_sets import OPERATOR
from webhook.graph.fields import Json, text


class ResourceSetPruner:
    """The `Pruner` of ResourceSets."""

    naming_fields: tuple[str, ...] = ()
    keep_mark = f"{OPERATOR}/prune: disabled"

    def settings(self, spec: Json) -> PruneSettings:
        return PruneSettings(prunes=True, is_suspended=bool(spec.get("suspend")), orphans=False)

    def as_live(self, root: Root, body: Json, cluster: str) -> Json:
        return body | {"status": inventory_of(root)}

    def is_forced(self, root: Root, old: Object, new: Object) -> bool:
        marks = (text(one.body, "metadata", "annotations", f"{OPERATOR}/force") for one in (root, old, new))
        return "enabled" in map(str.lower, marks)

    def races(self, before: Root, after: Root) -> bool:
        """It reads no files."""
        return False

    def hands_over(self, old: Root, new: Root) -> bool:
        return False
