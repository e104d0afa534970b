"""Whether the kinds that a user may not list could change the verdict on a delete."""

from collections.abc import Iterable
from dataclasses import dataclass

from webhook.deployers.lookup import deployer_for, stored_kind
from webhook.graph import refs
from webhook.graph.node import Node
from webhook.graph.refs import ApiKind, Ref
from webhook.needs.losses import label_of
from webhook.needs.view import View
from webhook.policy.holds import can_be_held
from webhook.profiles.schema import Provider

# An object of any kind can need one of these, through its finalizer or its conversion webhook.
_CONTROLLER_KINDS = refs.WORKLOADS | refs.ROLES | refs.BINDINGS | {refs.SERVICE}
_USED_BY_PODS = frozenset({refs.ACCOUNT, refs.SECRET, refs.CONFIG_MAP})
_RUN_PODS = refs.WORKLOADS | {refs.POD, refs.JOB}


@dataclass(frozen=True)
class Unread:
    """What is in the cluster but not in the graph, because the user may not read it."""

    kinds: frozenset[str] = frozenset()  # the kinds that could not be listed in all namespaces
    releases: frozenset[Ref] = frozenset()  # the Helm releases whose release records could not be read

    def might_change_verdict(self, view: View, taken: Iterable[Node]) -> bool:
        """Whether the unread objects might matter. In doubt, the answer is yes.

        `taken` is the delete's cascade, as far as it could be read.
        """
        return bool(self.kinds or self.releases) and any(
            node.ref in self.releases or self._may_take_more(view, node) or self._may_be_needed(view, node)
            for node in taken
        )

    def _unread_in(self, view: View, namespace: str) -> set[str]:
        """The unread kinds that can have objects in a namespace, or anywhere if that is empty."""
        return {
            kind
            for kind in self.kinds
            if not namespace
            or (view.graph.kinds[kind].namespaced and (kind, namespace) not in view.listed_in)
        }

    def _may_take_more(self, view: View, node: Node) -> bool:
        """Whether the object's cascade may hold unread objects that matter."""
        if node.ref.kind == refs.NAMESPACE and self._unread_in(view, node.ref.name):
            return True
        if isinstance(node.details, ApiKind) and node.details.kind in self.kinds:
            return True
        for ref in deployer_for(node.ref).listed(view.graph, node):
            stored_as = stored_kind(ref)
            if stored_as in self.kinds and (stored_as, ref.namespace) not in view.listed_in:
                return True
        # The object may own objects of any kind. Only providers, roots and protected objects can matter.
        important = _CONTROLLER_KINDS | _USED_BY_PODS | view.catalog.root_kinds
        if label_of(view.get(refs.namespace_ref(node.ref.namespace))):
            important |= {
                one for one in self.kinds if view.catalog.may_be_irreplaceable(view.graph.kinds[one])
            }
        return not important.isdisjoint(self._unread_in(view, node.ref.namespace))

    def _may_be_needed(self, view: View, node: Node) -> bool:
        """Whether an unread object might need this one."""
        ref = node.ref
        if not self.kinds or not can_be_held(node):
            return False
        if ref.kind in _CONTROLLER_KINDS or ref in view.graph.referrers.entries:
            return True
        in_same_namespace = self._unread_in(view, ref.namespace)
        if ref.kind in _USED_BY_PODS and not _RUN_PODS.isdisjoint(in_same_namespace):
            return True
        for profile in view.catalog.profiles:
            for rule in (*profile.needs, *profile.uses):
                from_anywhere = rule.provider.namespace or rule.provider.beside_controller
                sources = self.kinds if from_anywhere else in_same_namespace
                if not sources.isdisjoint(rule.kind) and _may_name(rule.provider, ref.kind):
                    return True
        return False


def _may_name(provider: Provider, kind: str) -> bool:
    """Whether a profile's rule can refer to an object of that kind. A template can stand for anything."""
    name, _, group = kind.partition(".")
    group_fits = not provider.group or any("{" in one or one == group for one in provider.group)
    return group_fits and any("{" in one or one.partition(".")[0] == name for one in provider.kind)
