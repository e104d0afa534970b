"""What a node keeps about protection: what is lost with the object, its label, and its storage."""

from typing import NamedTuple

from webhook.graph.confirmation_scope import ConfirmationScope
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
    retained: bool  # its storage stays when its claim is deleted
    released: bool  # its claim has been deleted


class StorageClass(NamedTuple):
    """The details of a StorageClass."""

    retained: bool  # the volumes that it provisions stay when their claims are deleted
    is_default: bool
