"""The nodes of a cluster, and the indexes that find them by what they point to."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import astuple, replace

from webhook.graph.index import Index
from webhook.graph.node import LinkType, Node, Owner, Revision
from webhook.graph.protection import Volume
from webhook.graph.records import Records, ReleaseContents
from webhook.graph.refs import RELEASE, SHORT_LIVED, ApiKind, Ref, namespace_ref

_NOTHING: dict[str, Any] = {}
# The link types with which a need begins, and all those that a need can run through.
_STARTS_NEED = frozenset({LinkType.NEEDS, LinkType.CONVERTS})
_CARRIES_NEED = _STARTS_NEED | {LinkType.USES, LinkType.RUNS_AS, LinkType.MOUNTS}
# These links are followed only from their source, so an index would waste memory.
_UNINDEXED = frozenset(
    {
        LinkType.TRACKED_BY,
        LinkType.CLAIMED_BY,
        LinkType.BELONGS_TO,
        LinkType.INSTALLED_WITH,
        LinkType.DELETED_AFTER,
    }
)
# A Pod, a ReplicaSet or a Job with only these finalizers has no lasting need.
_USUAL_FINALIZERS = ((), ("batch.kubernetes.io/job-tracking",))


def _without_version(node: Node) -> tuple[Any, ...]:
    """A node's fields, less those that a change of status alters: its version, and a deployer's progress."""
    return astuple(
        replace(node, version=0, details=None if node.hands_over or node.installation else node.details)
    )


class Graph:
    """The objects of one cluster as nodes, with pruneguard's records.

    There is one writer. Every read returns a copy, so a verdict may be worked out in another thread
    meanwhile.
    """

    def __init__(self, kinds: Iterable[ApiKind] = ()) -> None:
        self.kinds: dict[str, ApiKind] = {kind.kind: kind for kind in kinds}
        self.unread: dict[str, str] = {}  # the API's kinds whose objects are not in the graph, and why
        self.records = Records()
        # A counter of the changes that can alter a lasting need, so that callers know when to work needs out
        # again. A new status does not count, and nor does an ordinary Pod.
        self.structure_version = 0
        # For the releases that have been read. A plain dict, since cachetools' are not thread-safe.
        self.release_contents: dict[Ref, ReleaseContents] = {}
        self.referrers = Index[Ref]()  # an object -> those that need, use, mount or run as it
        self.direct_dependents = Index[Ref]()  # an object -> its dependents, with no step in between
        self.children = Index[str]()  # an owner's UID -> what it owns
        self.by_release = Index[Ref]()  # a Helm release -> the objects whose annotations name it
        self.listed_by = Index[Ref]()  # an object -> the roots whose inventories list it
        self.finalized = Index[tuple[str, str]]()  # a kind and a finalizer -> the objects that have it
        self.protected = Index[str]()  # a kind -> its objects that are labelled `protect: "true"`
        self.kept_for = Index[Ref]()  # a deleted claim -> the volumes that pruneguard keeps for its name
        self._linked = {
            link_type: self.referrers if link_type in _CARRIES_NEED else Index[Ref]()
            for link_type in LinkType
        }
        self._nodes: dict[str, dict[str, dict[str, Node]]] = {}  # by kind, namespace and name

    def __len__(self) -> int:
        return sum(len(names) for spaces in self._nodes.values() for names in spaces.values())

    def get(self, ref: Ref) -> Node | None:
        node: Node | None = self._nodes.get(ref[0], _NOTHING).get(ref[1], _NOTHING).get(ref[2])
        return node

    def get_same(self, ref: Ref, uid: str) -> Node | None:
        """Like `get`, but None too if another object has taken that name."""
        node = self.get(ref)
        return node if node is not None and node.uid == uid else None

    def find(self, refs: Iterable[Ref]) -> list[Node]:
        """The nodes of those refs that are in the graph."""
        kinds = self._nodes  # `get` is inlined, because a large cascade spends much of its time here
        found = [
            kinds.get(kind, _NOTHING).get(namespace, _NOTHING).get(name) for kind, namespace, name in refs
        ]
        return [node for node in found if node is not None]

    def of_kind(self, kind: str, namespace: str | None = None) -> list[Node]:
        spaces = self._nodes.get(kind, _NOTHING)
        if namespace is not None:
            return list(spaces.get(namespace, _NOTHING).values())
        return [node for names in tuple(spaces.values()) for node in tuple(names.values())]

    def in_namespace(self, namespace: str) -> list[Node]:
        """The API objects in a namespace. That leaves out its Helm releases, which are derived nodes."""
        found: list[Node] = []
        for kind, spaces in tuple(self._nodes.items()):
            if kind != RELEASE and (names := spaces.get(namespace)):
                found += names.values()
        return found

    def everything(self) -> Iterator[Node]:
        for kind in tuple(self._nodes):
            yield from self.of_kind(kind)

    def linked(self, link_type: LinkType, target: Ref) -> list[Node]:
        """The nodes that have a link of that type to `target`."""
        return [
            node
            for node in self.find(self._linked[link_type].get(target))
            if target in node.targets(link_type)
        ]

    def has_links(self, link_type: LinkType, target: Ref) -> bool:
        """Whether anything has a link of that type to `target`.

        The types in `_CARRIES_NEED` share one index, so for one of those, a link of any of them counts.
        """
        return target in self._linked[link_type].entries

    def link_targets(self, link_type: LinkType, among: Iterable[Ref]) -> list[Ref]:
        """Those of `among` for which `has_links` is true."""
        return list(filter(self._linked[link_type].entries.__contains__, among))

    def owner(self, node: Node, owner: Owner) -> Node | None:
        """The object that one of a node's ownerReferences names. None if it has gone or has a new UID."""
        namespaced = self.get_same(Ref(owner.kind, node.ref.namespace, owner.name), owner.uid)
        return namespaced or self.get_same(Ref(owner.kind, "", owner.name), owner.uid)

    def owners(self, node: Node) -> list[Node]:
        return [found for owner in node.owners if (found := self.owner(node, owner))]

    def is_terminating(self, namespace: str) -> bool:
        node = self.get(namespace_ref(namespace))
        return node is not None and node.deleting

    def knows(self, kind: str) -> bool:
        """Whether the graph has every object of that kind, so that one which it lacks does not exist."""
        return kind in self.kinds and kind not in self.unread

    def put(self, node: Node) -> None:
        """Add a node, or replace the one with the same ref."""
        kind, namespace, name = node.ref
        names = self._nodes.setdefault(kind, {}).setdefault(namespace, {})
        old = names.get(name)
        keys = self._index_keys(node)
        if old is not None:
            node.ref = old.ref  # the indexes hold this tuple already, and sharing it saves memory
            if node.rollout and old.rollout and node.uid == old.uid:
                node.details = node.rollout.after(old.rollout)
        names[name] = node
        self._count_change(node, changed=old is None or _without_version(old) != _without_version(node))
        stale = set(self._index_keys(old)).difference(keys) if old is not None else ()
        for index, key in keys:
            index.add(key, node.ref)
        for index, key in stale:
            index.discard(key, node.ref)
        self._derive_releases(node, old)

    def remove(self, ref: Ref) -> None:
        spaces = self._nodes.get(ref.kind, _NOTHING)
        old = spaces.get(ref.namespace, _NOTHING).pop(ref.name, None)
        if old is None:
            return
        self._count_change(old, changed=True)
        if not spaces[ref.namespace]:
            del spaces[ref.namespace]
        for index, key in self._index_keys(old):
            index.discard(key, old.ref)
        self._derive_releases(old)

    def _count_change(self, node: Node, *, changed: bool) -> None:
        if changed and (node.ref.kind not in SHORT_LIVED or node.finalizers not in _USUAL_FINALIZERS):
            self.structure_version += 1

    def _index_keys(self, node: Node) -> list[tuple[Index[Any], Any]]:
        """Each index in which the node belongs, with its key there."""
        keys: list[tuple[Index[Any], Any]] = [
            (self._linked[link.relation.link_type], link.target)
            for link in node.links
            if link.relation.link_type not in _UNINDEXED
        ]
        keys += [
            (self.direct_dependents, link.target)
            for link in node.links
            if link.relation.link_type in _STARTS_NEED
        ]
        keys += [(self.children, owner.uid) for owner in node.owners]
        keys += [(self.finalized, (node.ref.kind, finalizer)) for finalizer in node.finalizers]
        keys += [(self.listed_by, ref) for inventory in node.inventories for ref in inventory.refs]
        if node.release is not None:
            keys.append((self.by_release, node.release))
        if node.protection is not None and node.protection.label:
            keys.append((self.protected, node.ref.kind))
        if isinstance(node.details, Volume) and node.details.kept:
            keys.append((self.kept_for, node.details.kept.claim))
        return keys

    def _derive_releases(self, *changed: Node | None) -> None:
        """Bring a Helm release's node up to date after a change to one of its Secrets.

        The node has the UID and version of the newest revision's Secret, and counts as being deleted while
        that says `uninstalling`.
        """
        for release in {
            ref for node in changed if node and node.links for ref in node.targets(LinkType.RECORDS)
        }:
            revisions = [
                (secret.details, secret)
                for secret in self.linked(LinkType.RECORDS, release)
                if isinstance(secret.details, Revision)
            ]
            newest = max(revisions, key=lambda pair: pair[0], default=None)
            if newest is None or newest[0].status == "uninstalled":
                self.remove(release)
                self.release_contents.pop(release, None)
                continue
            revision, secret = newest
            self.put(
                Node(
                    release,
                    secret.uid,
                    secret.version,
                    deleted_at=float(revision.status == "uninstalling"),
                    created_at=secret.created_at,
                    details=revision,
                )
            )
