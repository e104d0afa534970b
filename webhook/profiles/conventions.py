"""Guesses what a finalizer needs from fields that follow the API conventions, such as `secretRef`.

A field that ends in `secretRef`, `secretKeyRef` or `secretName` names a Secret, and `serviceAccountName` an
account. One that ends in `ConfigRef` or `ClassName` names an object of that kind, whose own references count
too. Under any field, a `name` beside `kind: Secret` names a Secret. Pod templates are left out, and the least
nested references come first.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from sys import intern

from webhook.graph import refs
from webhook.graph.fields import Json, text
from webhook.graph.node import Link, LinkType, Node, Relation
from webhook.graph.refs import Ref, group_kind
from webhook.profiles.references import Kinds, is_foreign, nearest_kind

MAY_NEED = Relation(LinkType.NEEDS, "its spec names, and its finalizer may need", conventional=True)
MAY_USE = Relation(LinkType.USES, conventional=True)
# A spec can be megabytes long, and is read again at every change of the object's status.
MAX_FIELDS = 1000
MAX_LINKS = 8
# The kinds outside a custom resource's own API groups that such a field commonly means.
_KUBERNETES_KINDS = (
    refs.SECRET,
    refs.CONFIG_MAP,
    refs.STORAGE_CLASS,
    refs.INGRESS_CLASS,
    refs.GATEWAY_CLASS,
    "VolumeSnapshotClass.snapshot.storage.k8s.io",
)


def conventional_links(node: Node, spec: object, kinds: Kinds, relation: Relation) -> tuple[Link, ...]:
    """A link to each object that the spec names by convention, and to which no profile has linked."""
    source, known = node.ref, {link.target for link in node.links if not link.relation.conventional}
    found = (_target(source, key, value, kinds) for key, value in islice(_fields(spec), MAX_FIELDS))
    targets = [one for one in dict.fromkeys(found) if one and one != source and one not in known]
    return tuple(Link(relation, target, is_foreign(source, target)) for target in targets[:MAX_LINKS])


@lru_cache(maxsize=4096)
def is_intermediate_kind(kind: str) -> bool:
    """Whether a guess leads on through such an object, as through a ProviderConfig to its Secret."""
    return kind.partition(".")[0].endswith(("Config", "Class")) and not refs.is_kubernetes_kind(kind)


def _fields(spec: object) -> Iterator[tuple[str, object]]:
    """Every key with its value, the least nested first. Pod templates are for Pods, and are left out."""
    queue = [spec]
    for value in queue:
        if isinstance(value, list):
            queue += value[:MAX_FIELDS]
        elif isinstance(value, dict) and "containers" not in value:
            if value.get("kind") == refs.SECRET and not _stated_group(value):
                yield "secretRef", value
            yield from value.items()
            queue += (inner for inner in value.values() if isinstance(inner, dict | list))


def _target(source: Ref, key: str, value: object, kinds: Kinds) -> Ref | None:
    """The object that a field names, if the field's name follows a convention."""
    if not key.endswith(("Ref", "Name")):
        return None
    field, reference = key[0].upper() + key[1:], value if isinstance(value, dict) else {"name": value}
    if field.endswith(("SecretRef", "SecretKeyRef", "SecretName")):
        kind = refs.SECRET
    elif field == "ServiceAccountName":
        kind = refs.ACCOUNT
    elif field.endswith(("ConfigRef", "ClassName")):
        kind = _kind_named(source, field.removesuffix("Ref").removesuffix("Name"), reference, kinds)
    else:
        return None
    name = text(reference, "name")
    if not (kind and name) or len(name) > 253:
        return None
    if kind in kinds and not kinds[kind].namespaced:
        return Ref(kind, "", intern(name))
    namespace = text(reference, "namespace")[:63] or source.namespace
    return Ref(kind, intern(namespace), intern(name)) if namespace else None


def _kind_named(source: Ref, field: str, reference: Json, kinds: Kinds) -> str:
    """The served kind that the reference states, or else the one that its field is named after."""
    name = text(reference, "kind") or field
    if group := _stated_group(reference):
        return group_kind(group, name) if f"{name}.{group}" in kinds else ""
    if nearest := nearest_kind(source, name, kinds):
        return nearest
    return next((kind for kind in _KUBERNETES_KINDS if kind.partition(".")[0] == name), "")


def _stated_group(reference: Json) -> str:
    group = text(reference, "apiGroup") or text(reference, "group")
    return group or text(reference, "apiVersion").rpartition("/")[0]
