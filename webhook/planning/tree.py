"""A cascade as a tree that a person can read: what matters is named, and the bulk is counted."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.needs.cascade import Cascade
from webhook.policy.holds import Hold

MAX_NAMED_OF_KIND = 6
MAX_UNFOLDED = 3  # up to this many of the root's own unimportant children are named anyway
MAX_DEPTH = 30


@dataclass
class Branch:
    """One named object in the tree, with what its deletion takes."""

    node: Node
    children: list["Branch"] = field(default_factory=list)
    folded: Counter[str] = field(default_factory=Counter)  # counts of all else below it, by short kind


def parents_in(cascade: Cascade, holds: Iterable[Hold]) -> dict[Ref, Ref]:
    """For each object in the cascade, its parent in the tree.

    A provider that goes with its Namespace is shown under that Namespace, as its hold says, even if the
    cascade has a shorter path to it.
    """
    parents = {ref: parent.ref for ref, parent in cascade.parents.items()}
    inner = set(parents.values())
    for hold in holds:
        if hold.shares_deleted_namespace and hold.provider.ref.namespace and hold.provider.ref not in inner:
            parents[hold.provider.ref] = hold.chain[-2].ref
    return parents


def fold(cascade: Cascade, parents: dict[Ref, Ref], prominent: Iterable[Ref]) -> Branch:
    """Build the tree. It names the `prominent` objects and those above them, and counts the rest."""
    children: dict[Ref, list[Ref]] = defaultdict(list)
    for ref in sorted(parents):
        children[parents[ref]].append(ref)
    named: set[Ref] = set()
    for ref in prominent:
        while ref in parents and ref not in named:
            named.add(ref)
            ref = parents[ref]

    def grow(ref: Ref, depth: int) -> Branch:
        branch, shown = Branch(cascade.nodes[ref]), Counter[str]()
        are_few = sum(child not in named for child in children[ref]) <= MAX_UNFOLDED
        rest = []
        for child in children[ref]:
            wanted = child in named or (are_few and depth == 0)
            if wanted and shown[child.kind] < MAX_NAMED_OF_KIND and depth < MAX_DEPTH:
                shown[child.kind] += 1
                branch.children.append(grow(child, depth + 1))
            else:
                rest.append(child)
        for child in rest:
            rest += children[child]
        branch.folded.update(child.short_kind for child in rest)
        return branch

    return grow(cascade.root.ref, 0)
