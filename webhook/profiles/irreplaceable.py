"""Reads what would be lost with an object: by a profile's rule, and from the kinds of Kubernetes' storage."""

from collections.abc import Callable
from sys import intern

from webhook.graph import refs
from webhook.graph.fields import Json, dig, quantity, text
from webhook.graph.kept_volumes import POLICY, read_kept
from webhook.graph.node import Node
from webhook.graph.protection import Claim, Protection, StorageClass, Volume
from webhook.graph.refs import Ref
from webhook.profiles.expressions import fill, steps
from webhook.profiles.references import Kinds, resolve
from webhook.profiles.schema import IrreplaceableRule

_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


class IrreplaceableReader:
    """Applies one rule under `irreplaceable`: notes on a node what is lost with its object."""

    def __init__(self, rule: IrreplaceableRule) -> None:
        self.rule = rule

    def read(self, node: Node, body: Json, kinds: Kinds) -> None:
        rule = self.rule
        if rule.applies(body):
            size = next(filter(None, (quantity(body, *steps(path)) for path in rule.size)), 0)
            # A tenant's object cannot choose another namespace's labels. Storage takes its claim's.
            is_placed = node.ref.namespace and not rule.persistent_volume
            node.protection = (node.protection or Protection())._replace(
                loses=rule.loses,
                size=size,
                namespace="" if is_placed else fill(rule.namespace, body),
                kept_by=resolve(rule.kept_by, body, node.ref, kinds) if rule.kept_by else None,
                copy_of=resolve(rule.copy_of, body, node.ref, kinds) if rule.copy_of else None,
                volume=fill(rule.persistent_volume, body),
            )


def _claim(node: Node, body: Json) -> None:
    storage_class = dig(body, "spec", "storageClassName")
    node.details = Claim(
        text(body, "spec", "volumeName"), intern(storage_class) if isinstance(storage_class, str) else None
    )


def _volume(node: Node, body: Json) -> None:
    namespace, name = text(body, "spec", "claimRef", "namespace"), text(body, "spec", "claimRef", "name")
    kept = read_kept(body)
    node.details = Volume(
        Ref(refs.CLAIM, intern(namespace), name) if name else None,
        # A volume that is written by hand is retained by default.
        policy=intern(kept.policy if kept else text(body, "spec", POLICY) or "Retain"),
        released=text(body, "status", "phase") in ("Released", "Failed"),
        has_provisioner=bool(
            dig(body, "spec", "csi") or text(body, "metadata", "annotations", _PROVISIONED_BY)
        ),
        kept=kept,
    )


def _storage_class(node: Node, body: Json) -> None:
    node.details = StorageClass(
        retained=text(body, "reclaimPolicy") == "Retain",
        is_default=text(body, "metadata", "annotations", _DEFAULT_CLASS) == "true",
    )


# For each kind of Kubernetes' storage, the function that adds an object's details to its node.
STORAGE_READERS: dict[str, Callable[[Node, Json], None]] = {
    refs.CLAIM: _claim,
    refs.VOLUME: _volume,
    refs.STORAGE_CLASS: _storage_class,
}
