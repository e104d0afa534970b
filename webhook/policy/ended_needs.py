"""Needs that no longer count: they have ended, or an object that survives the delete meets them too."""

from itertools import zip_longest

from webhook.graph import refs
from webhook.graph.grants import Grant, aggregated_roles, grant_of, grants, may_finalize, rules_in, rules_of
from webhook.graph.node import Flag, Node, Until
from webhook.graph.protection import Volume
from webhook.graph.rbac import covers
from webhook.graph.refs import Ref, namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.edges import Edge
from webhook.needs.index import Need, Needs
from webhook.needs.wholes import is_deleting_with_no_parts, owning_whole, whole_of
from webhook.policy.controllers.impersonation import can_prune_without, deleted_by, is_impersonation


class EndedNeeds:
    """Decides, for one delete, whether a need no longer matters."""

    def __init__(self, needs: Needs, cascade: Cascade) -> None:
        self._needs, self._view, self._cascade = needs, needs.view, cascade

    def no_longer_needed(self, need: Need) -> bool:
        return self._has_ended(need) or self._loses_finalizer(need) or self.is_met_elsewhere(need)

    def survives(self, node: Node) -> bool:
        """Whether the object still works after this delete, and after the deletions that have begun."""
        if node.has_finished:
            return False
        return (
            node.ref not in self._cascade
            and self._view.get(node.ref) is not None
            and not self._needs.ancestry.will_be_deleted(node)
        )

    def may_still_finalize(self, need: Need) -> bool:
        """Whether the controller's grants that survive the delete let it update the dependent."""
        dependent = need.dependent.ref
        rules = rules_in(self._other_grants(need), dependent.namespace)
        return may_finalize(rules, self._view.graph.kinds[dependent.kind])

    def _has_ended(self, need: Need) -> bool:
        view, dependent, relation = self._view, need.dependent, need.relation
        if Flag.MOVED in dependent.flags or (
            relation.until is Until.PARTS_GONE and is_deleting_with_no_parts(view, dependent)
        ):
            return True
        if relation.until is Until.INVENTORY_GONE and self._namespaces_take_inventory(dependent):
            return True
        if relation.transient:  # a terminating Namespace deletes its Pods first, so they are going anyway
            return self._needs.is_terminating(dependent.ref.namespace)
        target = view.get(need.edges[0].link.target)
        if target is None:
            return False
        # A Namespace that waited for a kept volume could be neither created again nor restored, for days.
        if isinstance(dependent.details, Volume) and dependent.details.is_kept:
            return self._needs.is_terminating(target.ref.namespace)
        if len(need.edges) == 1 and any(one in target.finalizers for one in relation.protected_by):
            return True
        providers = view.find(edge.link.target for edge in need.edges) if relation.yields_to_whole else ()
        return any(map(self._yields_to_whole, providers))

    def _loses_finalizer(self, need: Need) -> bool:
        """Whether a root that deletes the controller also strips the dependent's finalizer.

        A FluxInstance does that to every Kustomization.
        """
        edge = need.edges[0]
        return bool(edge.finalizer) and any(
            edge.finalizer in root.removed_finalizers and (root.deleting or root.ref in self._cascade)
            for root in self._view.find(self._view.graph.listed_by.get(edge.link.target))
        )

    def _namespaces_take_inventory(self, root: Node) -> bool:
        """Whether all that a root deletes goes with a Namespace anyway, so that it has nothing to prune."""

        def goes(ref: Ref) -> bool:
            name = ref.name if ref.kind == refs.NAMESPACE else ref.namespace
            return (
                self._needs.is_terminating(name)
                or self._cascade.root.ref == namespace_ref(name)
                or (ref.kind != refs.NAMESPACE and namespace_ref(name) in self._cascade)
            )

        return bool(root.inventories) and all(map(goes, deleted_by(self._view.graph, root)))

    def _yields_to_whole(self, target: Node) -> bool:
        """Whether a provider's whole is going, so that a `yieldsToWhole` need must not stand in its way.

        A Kustomization needs a Cluster's kubeconfig, for example, but must not keep that Cluster from being
        deleted.
        """
        view = self._view
        name = whole_of(view, target) or owning_whole(view, target)
        if name is None:
            return False
        whole = view.get(name)
        if whole is None or name in self._cascade or is_deleting_with_no_parts(view, whole):
            return True
        # Deleting a Cluster deletes the control plane that owns the kubeconfig. Allow that: the Secret's own
        # delete is reviewed separately.
        return target.ref != self._cascade.root.ref and self._needs.ancestry.will_be_deleted(whole)

    def is_met_elsewhere(self, need: Need) -> bool:
        """Whether any edge of the need has a substitute that survives: another workload, binding or role."""
        for edge, following in zip_longest(need.edges, need.edges[1:]):
            if any(other.ref != edge.link.target and self.survives(other) for other in edge.alternatives):
                return True
            if edge.source.ref.kind == refs.ACCOUNT and self._is_spare_binding(need, edge, following):
                return True
            if edge.source.ref.kind == refs.CLUSTER_ROLE and self._is_spare_aggregated_role(need, edge):
                return True
        return False

    def _is_spare_aggregated_role(self, need: Need, edge: Edge) -> bool:
        """Whether a controller can do without one of the ClusterRoles that its own ClusterRole aggregates.

        Many charts add such roles. Only the last one that lets it remove the dependent's finalizer is needed.
        """
        graph, dependent = self._view.graph, need.dependent.ref
        kind, role = graph.kinds.get(dependent.kind), graph.get(edge.link.target)
        if not (need.edges[0].finalizer and kind and role and may_finalize(rules_of(role), kind)):
            return True
        chain = {one.link.target for one in need.edges}
        others = [
            one for one in aggregated_roles(graph, edge.source) if one.ref not in chain and self.survives(one)
        ]
        direct = rules_in(self._other_grants(need), dependent.namespace)
        return may_finalize([*direct, *(rule for one in others for rule in rules_of(one))], kind)

    def _is_spare_binding(self, need: Need, edge: Edge, following: Edge | None) -> bool:
        """Whether a ServiceAccount can do without a binding: it is irrelevant, or others grant as much."""
        graph, account, dependent = self._view.graph, edge.source.ref, need.dependent
        binding = following.source if following else self._cascade.nodes[edge.link.target]
        grant, namespace = grant_of(graph, binding), binding.ref.namespace
        if is_impersonation(need):
            return can_prune_without(self._needs, self._cascade, need, grant, self._other_grants(need))
        # Anyone can bind the account in a namespace of their own, and must still be able to delete that
        # namespace. So a binding there counts only if it lets the account finalize a dependent there.
        if namespace not in ("", account.namespace):
            kind = graph.kinds.get(dependent.ref.kind)
            if namespace != dependent.ref.namespace or kind is None or not may_finalize(grant.rules, kind):
                return True
        return covers(rules_in(self._other_grants(need), namespace), grant.rules)

    def _other_grants(self, need: Need) -> list[Grant]:
        """The surviving grants of the need's ServiceAccount.

        A grant of an aggregating ClusterRole on the need's own edges is left out, as it loses rights with the
        provider.
        """
        accounts = (edge.source.ref for edge in need.edges if edge.source.ref.kind == refs.ACCOUNT)
        aggregating = {edge.source.ref for edge in need.edges if edge.source.ref.kind == refs.CLUSTER_ROLE}
        return [
            grant
            for account in accounts
            for grant in grants(self._view.graph, account)
            if grant.role
            and grant.role.ref not in aggregating
            and self.survives(grant.binding)
            and self.survives(grant.role)
        ]
