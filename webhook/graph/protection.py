"""What a node keeps about protection: what is lost with the object, its label, and its storage."""

from typing import NamedTuple

from webhook.graph.confirmation_scope import ConfirmationScope
from webhook.graph.kept_volumes import KeptState, KeptVolume
from webhook.graph.refs import Ref


class Protection(NamedTuple):
    """Whether an object is irreplaceable, is labelled for protection, or has its loss confirmed.

    Few objects are any of these, so most nodes have no `Protection`.
    """

    loses: str = ""  # what is lost with the object, in words; empty if no rule calls it irreplaceable
    size: int = 0  # of what is lost, in bytes; 0 if unknown
    namespace: str = ""  # if it serves a claim elsewhere, the namespace whose mode and `protect` label apply
    kept_by: Ref | None = None  # nothing is lost if that object has `Flag.RETAINS`
    copy_of: Ref | None = None  # it holds one copy of that object's data, and is protected as that is
    volume: str = ""  # the PersistentVolume whose data is in this object, as in a Longhorn Volume
    label: bool | None = None  # the value of its own label `pruneguard.io/protect`; None if it has none
    confirmation: str = ""  # the reason in its `confirm-delete` annotation
    scope: ConfirmationScope | None = None  # the limit on that, if `pruneguard confirm` wrote it


class Claim(NamedTuple):
    """The details of a PersistentVolumeClaim."""

    volume: str  # empty until it is bound, and so in most manifests
    storage_class: str | None  # None stands for the default class


class Volume(NamedTuple):
    """The details of a PersistentVolume."""

    claim: Ref | None
    policy: str  # its reclaim policy, or the former one while pruneguard keeps it
    released: bool  # its claim has been deleted
    has_provisioner: bool  # there is a program that can delete its storage
    kept: KeptVolume | None = None

    @property
    def retained(self) -> bool:
        """Whether its storage stays for good when its claim is deleted."""
        return self.policy == "Retain"

    @property
    def is_kept(self) -> bool:
        """Whether pruneguard keeps its storage, and has yet to free it."""
        return self.kept is not None and self.kept.state is not KeptState.FREED


class StorageClass(NamedTuple):
    """The details of a StorageClass."""

    retained: bool  # the volumes that it provisions stay when their claims are deleted
    is_default: bool
