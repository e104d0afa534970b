"""Simulates the graph that a release's manifests would give once installed, as its uninstall begins."""

from collections.abc import Iterator

from msgspec.structs import replace

from webhook.graph import refs
from webhook.graph.fields import Json, mapping, text
from webhook.graph.graph import Graph
from webhook.graph.node import (
    ANY_NAMESPACE,
    DISPENSABLE,
    FORCED,
    MOVED,
    PAUSED,
    UNFILLED_CONFIRMATION,
    LinkType,
    Node,
    RoleRules,
)
from webhook.graph.refs import ApiKind, Ref, namespace_ref
from webhook.hooks.release.chart import DELETE_EVENTS, DISPOSABLE, ON_SUCCESS, TEST, Chart
from webhook.hooks.release.kinds import BUILT_IN, plural_of
from webhook.profiles.catalog import Catalog
from webhook.profiles.expressions import fill
from webhook.profiles.schema import RunTimeRule

# Stands for a finalizer that no manifest or profile names, but that the release's RBAC suggests.
UNNAMED_FINALIZER = "?"


class Installed:
    """The simulated graph: the chart's objects, and what controllers would add according to the profiles."""

    def __init__(self, chart: Chart, namespace: str, catalog: Catalog) -> None:
        self.graph = Graph(chart.kinds.values())
        self.release = Node(Ref(refs.RELEASE, namespace, "release"), "release", deleted_at=1)
        # For each object that a controller adds, the object that causes it.
        self.creators: dict[Ref, Ref] = {}
        self._catalog = catalog
        self._rules = [rule for profile in catalog.profiles for rule in profile.run_time]
        self.graph.put(self.release)
        for ref, body in dict(_present_at_uninstall(chart)).items():
            self._add(ref, body)
        self._guess_finalizers()
        self._add_implied()

    def _add(self, ref: Ref, body: Json) -> None:
        self._add_kind(ref)
        rules = [rule for rule in self._rules if ref.kind in rule.kind and rule.applies(body)]
        status = {key: fill(value, body) for rule in rules for key, value in rule.status.items()}
        placed = {
            **body,
            "metadata": {"uid": str(ref), **body["metadata"], "namespace": ref.namespace},
            "status": {**status, **mapping(body, "status")},
        }
        node = self._catalog.node(ref.kind, placed, self.graph.kinds)
        node.release = self.release.ref
        # Every CRD counts as kept. Helm never deletes those in a chart's `crds` folder, and rendered output
        # does not show which those are.
        node.keep = node.keep or ref.kind == refs.CRD or _is_exempt_from_prune(node, body)
        for rule in rules:
            self._apply(rule, node)
        self.graph.put(node)

    def _apply(self, rule: RunTimeRule, node: Node) -> None:
        """Add a `runTime` rule's finalizers to the node, or add the object that the rule says is created."""
        if rule.creates is None:
            node.finalizers = tuple(dict.fromkeys((*node.finalizers, *rule.finalizers)))
            return
        ref = node.ref._replace(kind=rule.creates)
        self._add_kind(ref)
        self.creators[ref] = node.ref
        self.graph.put(Node(ref, str(ref), finalizers=rule.finalizers, override=node.override))

    def _add_kind(self, ref: Ref) -> None:
        if ref.kind not in self.graph.kinds:
            self.graph.kinds[ref.kind] = ApiKind(ref.kind, "", plural_of(ref.short_kind), True)

    def _guess_finalizers(self) -> None:
        """Assume a finalizer on a custom resource if a role of the chart names its `finalizers` subresource.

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

    def _add_implied(self) -> None:
        """Add the providers and Namespaces that objects name but controllers create, such as a kubeconfig."""
        for node in list(self.graph.everything()):
            taken = [ref for inventory in node.inventories for ref in inventory.refs]
            namespaces = [namespace_ref(ref.name) for ref in taken if ref.kind == refs.NAMESPACE]
            for ref in (*node.targets(LinkType.NEEDS), *namespaces):
                if ref.namespace != ANY_NAMESPACE and self.graph.get(ref) is None:
                    self.graph.put(Node(ref, str(ref)))


def _present_at_uninstall(chart: Chart) -> Iterator[tuple[Ref, Json]]:
    """The regular objects, and the hooks that may hold data and still exist when the uninstall begins."""
    for hook in chart.hooks:
        gone = ON_SUCCESS in hook.policies or hook.events <= {*DELETE_EVENTS, TEST}
        if not gone and hook.ref.kind not in DISPOSABLE:
            yield hook.ref, hook.body
    yield from chart.objects.items()


def _is_exempt_from_prune(node: Node, body: Json) -> bool:
    """Whether a label or annotation tells a GitOps deployer not to prune the object. Helm ignores those."""
    by_helm = text(body, "metadata", "labels", "app.kubernetes.io/managed-by") == "Helm"
    return not by_helm and any(
        tag not in (PAUSED, MOVED, FORCED, DISPENSABLE, UNFILLED_CONFIRMATION) for tag in node.states
    )
