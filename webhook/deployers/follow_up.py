"""The values in which a deployer says what becomes of a pending delete: one that it sent and was refused."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from webhook.graph.fields import Json
from webhook.graph.graph import Graph
from webhook.graph.progress import Progress
from webhook.graph.refs import Ref


class Action(Enum):
    """How a pending delete goes on, once nothing blocks it."""

    RESEND = auto()  # the deployer is asked to send it again, under its own identity and its own checks
    DELETE = auto()  # the deployer has forgotten the object, so pruneguard deletes it
    REPORT = auto()  # it is left to the user
    WAIT = auto()  # it cannot go on yet, as when the root is suspended
    WANTED = auto()  # it ends, because a deployer has the object again
    KEPT = auto()  # it ends, because the deployer would not delete the object any more


class FollowUp(NamedTuple):
    """A deployer's answer on one pending delete."""

    action: Action
    reason: str = ""  # completes "The object is not deleted, because ..."
    command: str = ""  # with REPORT, what the user runs once nothing blocks it; by default a plain delete


class SyncRequest(NamedTuple):
    """How an Argo CD Application is to run its last sync again."""

    at: float
    sends: tuple[Ref, ...] = ()  # the prunes that it is for; with none, it runs without pruning
    is_selective: bool = False  # it leaves out all other objects, and the hooks


class Resend(NamedTuple):
    """What to change on a deployer's root."""

    put_back: tuple[Ref, ...] = ()  # into the inventory, so that they are pruned
    take_out: tuple[Ref, ...] = ()  # of the inventory, so that the next reconciliation succeeds
    request: str = ""  # if set, a reconciliation is requested under this unique text
    sync: SyncRequest | None = None  # if set, that is the reconciliation


class Patch(NamedTuple):
    """A JSON merge patch for an object, or for one of its subresources."""

    changes: Json
    subresource: str = ""


class Resender(Protocol):
    """Reads and changes an object whose controller can be asked to send a delete again."""

    def progress(self, body: Json) -> Progress: ...

    def patches(self, graph: Graph, body: Json, resend: Resend) -> list[Patch]:
        """The patches that make the change, in order."""
