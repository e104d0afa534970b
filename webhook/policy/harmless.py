"""The test of whether a broken need is harmless, which `lint`, `diff` and `scan` share.

The webhook can hold each delete when its turn comes. These commands ask what happens if nothing does that.
"""

from itertools import pairwise

from webhook.deployers.lookup import deployer_for
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import NAMESPACE, is_kubernetes_kind, namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Need
from webhook.needs.view import View
from webhook.needs.wholes import whole_of
from webhook.policy.holds import Hold
from webhook.policy.roots.own_controller import OwnControllerHold


def is_harmless(view: View, cascade: Cascade, hold: Hold) -> bool:
    """`cascade` is all that goes, of which the delete that met the hold may be only a part."""
    # A root that prunes its own controller is above that in the cascade, but cannot go before it.
    return not isinstance(hold, OwnControllerHold) and ends_in_time(view, cascade, hold.need, hold.provider)


def ends_in_time(view: View, cascade: Cascade, need: Need, provider: Node) -> bool:
    """Whether the need ends, with nobody's help, before the loss of its provider matters."""
    dependent = need.dependent
    if need.relation.transient:
        return True
    if dependent.ref not in cascade or provider.ref not in cascade:
        return False
    own_path, path = cascade.path(dependent.ref), cascade.path(provider.ref)
    # A Namespace takes what is in it in no order, and later than the deletes that were sent with its own.
    is_emptied = namespace_ref(provider.ref.namespace) in cascade
    shares_namespace = is_emptied and dependent.ref.namespace == provider.ref.namespace
    has_own_delete = all(node.ref.kind != NAMESPACE for node in own_path[-2:-1])
    if ends_at_once(need) and has_own_delete and not shares_namespace:
        return True
    if is_emptied:
        return False
    whole = whole_of(view, dependent)
    if any(node.ref in (dependent.ref, whole) for node in path[:-1]):
        return True
    # Find the last object that takes both. If it is an Argo CD Application, its waves may set the order.
    for (parent, later), (_, earlier) in zip(pairwise(path), pairwise(own_path), strict=False):
        if later is not earlier:
            return deployer_for(parent.ref).deletes_first(parent, earlier.ref, later.ref)
    return False


def ends_at_once(need: Need) -> bool:
    """Whether the dependent needs its provider only while it exists, as a webhook configuration does."""
    is_converted = need.relation.link_type is LinkType.CONVERTS
    return not need.dependent.finalizers and (is_converted or is_kubernetes_kind(need.dependent.ref.kind))
