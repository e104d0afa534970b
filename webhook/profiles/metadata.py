"""Builds the part of a node that comes from an object's metadata, whatever its kind."""

from functools import lru_cache
from sys import intern

from webhook.graph import names
from webhook.graph.confirmation_scope import scope_in
from webhook.graph.fields import Json, dig, items, mapping, resource_version, text, texts, timestamp
from webhook.graph.finalizers import is_kubernetes_own
from webhook.graph.kinds import BUILT_IN
from webhook.graph.names import Mode
from webhook.graph.node import Author, Flag, Link, LinkType, Marks, Node, Owner, Relation, Revision
from webhook.graph.protection import Protection
from webhook.graph.refs import RELEASE, SECRET, SHORT_LIVED, UNINDEXED, Ref, is_kubernetes_kind, kind_of

RECORDS = Relation(LinkType.RECORDS)
MAX_REASON = 300
_MODES = {mode.value: mode for mode in Mode}
_PROTECT_VALUES = {"true": True, "false": False}
# Kubernetes copies labels to objects of these kinds, and deletes them in its daily work. `protect` on one of
# them does not count.
NEVER_PROTECTED = SHORT_LIVED | UNINDEXED

# Whoever has these field managers has declared the object, even if its manifest has only metadata.
_FROM_A_MANIFEST = ("kubectl", "kubectl-create", "kubectl-client-side-apply")
# Objects that are listed together mostly have the same release and owner. Sharing those saves memory.
shared_ref = lru_cache(maxsize=4096)(Ref)
_shared_owner = lru_cache(maxsize=1024)(Owner)
_shared_authors = lru_cache(maxsize=256)(tuple[Author, ...])
_shared_marks = lru_cache(maxsize=256)(Marks)
# Names recur across namespaces and kinds. They are not interned, as Python 3.12 would never free them.
shared_name = lru_cache(maxsize=4096)(str)


def metadata_node(kind: str, body: Json) -> Node:
    """A node with only what the metadata says. `Catalog.node` adds what the profiles and the body say."""
    metadata = mapping(body, "metadata")
    labels, annotations = mapping(metadata, "labels"), mapping(metadata, "annotations")
    ref = Ref(intern(kind), intern(text(metadata, "namespace")), shared_name(text(metadata, "name")))
    node = Node(ref, text(metadata, "uid"), resource_version(body), timestamp(metadata, "deletionTimestamp"))
    if "finalizers" in metadata:
        node.finalizers = tuple(map(intern, texts(metadata, "finalizers")))
        node.managers = _managers(kind, metadata, node.finalizers)
    if "ownerReferences" in metadata:
        node.owners = tuple(map(_owner, items(metadata, "ownerReferences")))
    if not (node.owners or kind in BUILT_IN):
        node.authors = _shared_authors(_authors(metadata))
    if annotations or not ref.namespace:
        _read_marks(node, labels, annotations)
    if names.PROTECT in labels or names.CONFIRM_DELETE in annotations:
        _read_protection(node, labels, annotations)
    if kind == SECRET and labels.get("owner") == "helm":
        _read_revision(node, labels)
        node.created_at = timestamp(metadata, "creationTimestamp")
    return node


def _read_marks(node: Node, labels: Json, annotations: Json) -> None:
    """Read an object's marks, and the Helm release that it names."""
    by_label = by_annotation = None
    if not node.ref.namespace:
        by_label, by_annotation = (_MODES.get(text(one, names.MODE)) for one in (labels, annotations))
    override = text(annotations, names.ALLOW_DELETE).strip()[:MAX_REASON]
    if override and names.is_placeholder(override):
        override, node.flags = "", (Flag.NO_REASON,)
    hook = names.HELM_HOOK in annotations or names.ARGO_HOOK in annotations
    node.release = release = _release(annotations, hook)
    node.marks = _shared_marks(
        mode=by_label or by_annotation,
        labelled=by_label is not None,
        override=override,
        ordered=text(annotations, names.TEARDOWN) == names.ORDERED,
        hook=hook,
        stamped=hook and release is not None and text(annotations, names.RELEASE_STAMP) == release.path,
        keep=text(annotations, names.HELM_RESOURCE_POLICY).strip().lower() == "keep",
    )


def _read_protection(node: Node, labels: Json, annotations: Json) -> None:
    label = None if node.ref.kind in NEVER_PROTECTED else _PROTECT_VALUES.get(text(labels, names.PROTECT))
    reason = text(annotations, names.CONFIRM_DELETE).strip()[:MAX_REASON]
    if names.is_placeholder(reason):
        reason, node.flags = "", (*node.flags, Flag.UNFILLED_CONFIRMATION)
    node.protection = Protection(label=label, confirmation=reason, scope=scope_in(annotations))


def _managers(kind: str, metadata: Json, finalizers: tuple[str, ...]) -> tuple[str, ...]:
    """For each finalizer, the field manager that added it.

    Whoever wrote a finalizer together with the whole spec is the object's author, and is left out: that says
    nothing of who removes it.
    """
    if all(map(is_kubernetes_own, finalizers)):
        return ()
    found: dict[str, str] = {}
    entries = [entry for entry in items(metadata, "managedFields") if not text(entry, "subresource")]
    for entry in entries:
        spec = mapping(entry, "fieldsV1", "f:spec")
        is_author = "." in spec or (spec and text(entry, "operation") == "Apply")
        # A custom resource need not have a spec. Its only writer is its author all the same.
        if not is_author and (len(entries) > 1 or is_kubernetes_kind(kind)):
            for key in mapping(entry, "fieldsV1", "f:metadata", "f:finalizers"):
                found.setdefault(key, text(entry, "manager"))
    return tuple(intern(found.get(f'v:"{finalizer}"', "")) for finalizer in finalizers) if found else ()


def _authors(metadata: Json) -> tuple[Author, ...]:
    """Who has written the object's content. If it has none, who has written its labels or annotations."""
    content, marks, status = set[str](), set[str](), set[str]()
    for entry in items(metadata, "managedFields"):
        manager, fields = text(entry, "manager"), mapping(entry, "fieldsV1")
        if text(entry, "subresource") == "status":
            status.add(manager)
        elif fields.keys() - {"f:metadata", "f:status"} or manager in _FROM_A_MANIFEST:
            content.add(manager)
        elif mapping(fields, "f:metadata").keys() - {"f:finalizers"}:
            marks.add(manager)
    return tuple(Author(manager, manager in status) for manager in sorted(content or marks))


def _owner(owner: Json) -> Owner:
    kind = kind_of(text(owner, "apiVersion"), text(owner, "kind"))
    return _shared_owner(
        kind, shared_name(text(owner, "name")), text(owner, "uid"), dig(owner, "blockOwnerDeletion") is True
    )


def _release(annotations: Json, hook: bool) -> Ref | None:
    """The Helm release that an object's annotations name. For a hook with none, the one in its stamp."""
    namespace, name = (
        text(annotations, names.HELM_RELEASE_NAMESPACE),
        text(annotations, names.HELM_RELEASE_NAME),
    )
    if hook and not name:
        namespace, _, name = text(annotations, names.RELEASE_STAMP).partition("/")
    return shared_ref(RELEASE, namespace, name) if namespace and name else None


def _read_revision(node: Node, labels: Json) -> None:
    """If the Secret is a Helm release record, note its revision and link it to its release."""
    name, number = text(labels, "name"), text(labels, "version")
    if (
        number.isdecimal()
        and node.ref.name == f"{names.HELM_RECORD_PREFIX}{name}.v{number}"
        and len(number) < 10
    ):
        node.details = Revision(int(number), intern(text(labels, "status")), node.ref.name)
        node.links = (Link(RECORDS, shared_ref(RELEASE, node.ref.namespace, name)),)
