"""Finding the `allow-delete` that lets a need be broken."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.graph.names import is_placeholder
from webhook.graph.node import NO_REASON, Node
from webhook.graph.records import CascadeOverride
from webhook.graph.refs import Ref
from webhook.needs.ancestry import Ancestry
from webhook.needs.index import Need
from webhook.needs.view import View
from webhook.needs.wholes import whole_of


class Override(NamedTuple):
    on: Ref
    reason: str


def find_override(view: View, ancestry: Ancestry, need: Need, chain: tuple[Node, ...]) -> Override | None:
    for node in _concerned(view, ancestry, need, chain):
        if node.override:
            return Override(node.ref, node.override)
    for override in view.graph.records.all(CascadeOverride):
        if (
            chain[-1].uid in override.covers
            and not is_placeholder(override.reason)
            and _has_begun(view, override)
        ):
            return Override(override.root, override.reason)
    return None


def find_placeholder(view: View, ancestry: Ancestry, need: Need, chain: tuple[Node, ...]) -> Node | None:
    """An object whose `allow-delete` would count, if it held a reason and not the placeholder."""
    return next((node for node in _concerned(view, ancestry, need, chain) if NO_REASON in node.states), None)


def _concerned(view: View, ancestry: Ancestry, need: Need, chain: tuple[Node, ...]) -> Iterator[Node]:
    yield from chain
    yield from (edge.source for edge in need.edges)
    # One annotation on a Cluster abandons it: its infrastructure, and what deploys to it, as well.
    for node in (need.dependent, chain[-1]) if need.relation.yields_to_whole else (need.dependent,):
        if (name := whole_of(view, node)) and (whole := view.get(name)):
            yield whole
    yield from (node for node in ancestry.ancestors(chain[-1]).values() if node.deleting)


def _has_begun(view: View, override: CascadeOverride) -> bool:
    """The record is written during admission, and the delete may still have failed."""
    root = view.get(override.root)
    return root is None or root.uid != override.uid or root.deleting
