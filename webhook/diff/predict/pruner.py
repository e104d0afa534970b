"""The interface of a pruner, which says how the deployer of one kind of root deletes what leaves Git.

Which objects a root lists, skips and takes with it is not asked here. The profiles say that, as in a cluster.
"""

from typing import NamedTuple, Protocol

from webhook.diff.render.model import Object, Root
from webhook.graph.fields import Json


class PruneSettings(NamedTuple):
    """What a root's spec says about pruning."""

    prunes: bool
    is_suspended: bool
    orphans: bool  # it is told to leave its objects when it is deleted, whether or not it prunes


class Pruner(Protocol):
    """It imports no profile, so a change that removes nothing stays quick."""

    naming_fields: tuple[str, ...]  # those in a spec that decide which objects the root has
    keep_mark: str  # the annotation that keeps the root from deleting an object

    def settings(self, spec: Json) -> PruneSettings: ...

    def as_live(self, root: Root, body: Json, cluster: str) -> Json:
        """The root's manifest with the status that lists its objects, for the graph of that cluster."""

    def is_forced(self, root: Root, old: Object, new: Object) -> bool:
        """Whether the root deletes an object, to create it again, if the API server refuses this edit."""

    def races(self, before: Root, after: Root) -> bool:
        """Whether the root may prune under its old spec before its parent has applied the new one."""

    def hands_over(self, old: Root, new: Root) -> bool:
        """Whether the webhook can hold a prune by `old` until `new` has adopted the object."""
