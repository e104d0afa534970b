"""The losses that a delete may hide, while the server cannot list some kind."""

from collections.abc import Iterator, Mapping

from webhook.formatting.text import listing
from webhook.graph.modes import mode_of, namespace_mode, opted_in
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.refs import NAMESPACE, ApiKind, Ref
from webhook.needs.losses import Loss, label_of
from webhook.needs.view import View

_UNSEEN = (
    "whatever it holds of {}, which pruneguard cannot list. "
    "Check those yourself. Or give pruneguard the right to list and watch them, or repair their API"
)


def may_hide_losses(view: View, node: Node) -> bool:
    """Whether the object is a protected Namespace, or a CRD whose instances could be protected."""
    return _protected_home(view, node) is not None


def unseen_losses(view: View, taken: Mapping[Ref, Node]) -> Iterator[Loss]:
    """A loss for each Namespace or CRD among these objects that may hold a protected one, unseen.

    Any kind counts, since a label protects an object of any kind.
    """
    graph = view.graph
    unlistable = [graph.kinds[kind] for kind in sorted(view.unlistable) if kind in graph.kinds]
    for node in taken.values() if unlistable else ():
        if node.ref.kind == NAMESPACE:
            hidden = [kind for kind in unlistable if kind.namespaced]
        else:
            hidden = (
                [kind for kind in unlistable if kind.crd == node.ref]
                if isinstance(node.details, ApiKind)
                else []
            )
        if hidden and not node.deleting and (home := _protected_home(view, node)) is not None:
            names = listing([kind.kind.partition(".")[0] for kind in hidden])
            yield Loss(node, _UNSEEN.format(names), 0, home, True)


def _protected_home(view: View, node: Node) -> str | None:
    """A namespace in which the Namespace or the CRD could take something protected. None if there is none."""
    graph = view.graph
    if node.ref.kind == NAMESPACE:
        return node.ref.name if label_of(node) and opted_in(mode_of(graph, node)) else None
    if not isinstance(node.details, ApiKind) or label_of(node) is not None:
        return None
    labelled = (ref for kind in tuple(graph.protected.entries) for ref in graph.protected.get(kind))
    names = {ref.name if ref.kind == NAMESPACE else ref.namespace for ref in labelled}
    homes = {namespace_mode(graph, name): name for name in sorted(names, reverse=True)}
    return homes.get(Mode.ENFORCE) or homes.get(Mode.AUDIT)
