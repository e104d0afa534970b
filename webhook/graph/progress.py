"""What a root's status says of its controller's work, as far as a pending delete depends on that."""

from typing import NamedTuple

from webhook.graph.refs import Ref
from webhook.graph.syncs import Sync


class Progress(NamedTuple):
    """It is read from a Kustomization, a HelmRelease, an Application or an ApplicationSet."""

    is_ready: bool
    is_applying: bool  # it is going to overwrite its inventory
    has_open_request: bool  # a reconciliation has been requested, and has not ended
    has_failed: bool  # in a way that a refused delete causes
    is_deleting: bool = False
    prunes: bool = True
    listed: frozenset[Ref] | None = None  # its inventory, if that can be changed
    denials: int = 0  # how many of pruneguard's denials its failed prune reports
    failed_at: float = 0.0
    sync: Sync | None = None  # for an Application
