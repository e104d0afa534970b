"""Turns manifests into the graph that they would give once applied, by the profiles' `runTime` rules."""

from msgspec.structs import replace

from webhook.graph import refs
from webhook.graph.fields import Json, mapping
from webhook.graph.graph import Graph
from webhook.graph.kinds import BUILT_IN, plural_of
from webhook.graph.node import ANY_NAMESPACE, DEFAULT_ACCOUNT, LinkType, Marks, Node, RoleRules
from webhook.graph.refs import ApiKind, Ref, namespace_ref
from webhook.profiles.catalog import Catalog
from webhook.profiles.expressions import fill
from webhook.profiles.schema import RunTimeRule

# Stands for a finalizer that no manifest or profile names, but that the manifests' RBAC suggests.
UNNAMED_FINALIZER = "?"


class Applied:
    """Makes nodes of manifests, and adds to a graph what controllers would create for them."""

    def __init__(self, graph: Graph, catalog: Catalog) -> None:
        self.graph = graph
        # For each object that a controller adds, the object that causes it.
        self.creators: dict[Ref, Ref] = {}
        self._catalog = catalog
        self._rules = [rule for profile in catalog.profiles for rule in profile.run_time]

    def node(self, ref: Ref, body: Json) -> Node:
        """A manifest's node, with the status and finalizers that it would get. It is not in the graph yet."""
        self._add_kind(ref)
        rules = [rule for rule in self._rules if ref.kind in rule.kind and rule.applies(body)]
        status = {key: fill(value, body) for rule in rules for key, value in rule.status.items()}
        placed = {
            **body,
            "metadata": {"uid": str(ref), **body["metadata"], "namespace": ref.namespace}
            # A profile tells a manifest by this, and one that was exported from a cluster has a version.
            | {"resourceVersion": None},
            "status": {**status, **mapping(body, "status")},
        }
        node = self._catalog.node(ref.kind, placed, self.graph.kinds)
        for rule in rules:
            self._apply(rule, node)
        return node

    def _apply(self, rule: RunTimeRule, node: Node) -> None:
        """Add a `runTime` rule's finalizers to the node, or add the object that the rule says is created."""
        if rule.creates is None:
            node.finalizers = tuple(dict.fromkeys((*node.finalizers, *rule.finalizers)))
            return
        ref = node.ref._replace(kind=rule.creates)
        self._add_kind(ref)
        self.creators[ref] = node.ref
        self.graph.put(
            Node(ref, str(ref), finalizers=rule.finalizers, marks=Marks(override=node.marks.override))
        )

    def _add_kind(self, ref: Ref) -> None:
        if ref.kind not in self.graph.kinds:
            self.graph.kinds[ref.kind] = ApiKind(ref.kind, "", plural_of(ref.short_kind), bool(ref.namespace))

    def guess_finalizers(self) -> None:
        """Assume a finalizer on a custom resource if a role names its `finalizers` subresource.

        Operators that use finalizers ask for that right, though so do some that use none.
        """
        granted = {
            (group, resource)
            for kind in refs.ROLES
            for role in self.graph.of_kind(kind)
            if isinstance(role.details, RoleRules)
            for rule in role.details.rules
            for resource in rule.resources
            if resource.endswith("/finalizers")
            for group in rule.groups
        }
        for kind in self.graph.kinds.values():
            if kind.kind not in BUILT_IN and (kind.group, f"{kind.plural}/finalizers") in granted:
                for node in self.graph.of_kind(kind.kind):
                    if not node.finalizers:
                        self.graph.put(replace(node, finalizers=(UNNAMED_FINALIZER,)))

    def add_implied(self) -> None:
        """Add the providers and Namespaces that objects name but controllers create, such as a kubeconfig."""
        for node in list(self.graph.everything()):
            taken = [ref for inventory in node.inventories for ref in inventory.refs]
            namespaces = [namespace_ref(ref.name) for ref in taken if ref.kind == refs.NAMESPACE]
            for ref in (*node.targets(LinkType.NEEDS), *namespaces):
                is_known = ref.namespace != ANY_NAMESPACE and ref.name != DEFAULT_ACCOUNT
                if is_known and self.graph.get(ref) is None:
                    self.graph.put(Node(ref, str(ref)))
