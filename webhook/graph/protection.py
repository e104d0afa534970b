"""What a node keeps about protection: what is lost with the object, its label, and its storage."""

from typing import NamedTuple

from webhook.graph.refs import Ref


class Protection(NamedTuple):
    """What a profile's `irreplaceable` rule and pruneguard's marks say of an object. Few objects have any."""

    loses: str = ""  # what is lost with the object, in words; empty if no rule calls it irreplaceable
    size: int = 0  # of what is lost, in bytes; 0 if unknown
    namespace: str = ""  # for a cluster-scoped object, the namespace whose labels count for it
    label: bool | None = None  # its own `pruneguard.io/protect`
    confirmation: str = ""  # the reason in its `confirm-delete` annotation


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
