"""A release's regular objects and hooks, and what each hook needs in order to run."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

from webhook.graph import refs
from webhook.graph.fields import Json, mapping, text
from webhook.graph.grants import grants
from webhook.graph.graph import Graph
from webhook.graph.kinds import BUILT_IN
from webhook.graph.names import HELM_HOOK, HELM_RESOURCE_POLICY
from webhook.graph.node import LinkType
from webhook.graph.refs import ApiKind, Ref, kind_of, namespace_ref
from webhook.profiles.catalog import Catalog
from webhook.profiles.core import defined_kind
from webhook.profiles.podspec import account_of, mounts_of, pod_template

WEIGHT = "helm.sh/hook-weight"
POLICY = "helm.sh/hook-delete-policy"
BEFORE_CREATION = "before-hook-creation"
ON_SUCCESS = "hook-succeeded"
PRE_DELETE, POST_DELETE, TEST = "pre-delete", "post-delete", "test"
DELETE_EVENTS = frozenset({PRE_DELETE, POST_DELETE})

# The kinds of hook that run containers, and that Helm waits for.
RUNNERS = frozenset({refs.JOB, refs.POD})
RBAC = refs.ROLES | refs.BINDINGS
# Hooks of these kinds hold no data, so deleting a finished one loses nothing but its logs.
DISPOSABLE = RUNNERS | RBAC | {refs.ACCOUNT}

_catalog = cache(Catalog)


def annotations_of(body: Json) -> Json:
    return mapping(body, "metadata", "annotations")


def annotation_values(body: Json, annotation: str) -> tuple[str, ...]:
    """The values of a comma-separated annotation, trimmed and in lower case, as Helm reads them."""
    words = (word.strip().lower() for word in text(annotations_of(body), annotation).split(","))
    return tuple(filter(None, words))


def events_of(body: Json) -> frozenset[str]:
    """The Helm events in an object's hook annotation. `test-success` is an old name for `test`."""
    return frozenset(
        TEST if event == "test-success" else event for event in annotation_values(body, HELM_HOOK)
    )


def is_kept(body: Json) -> bool:
    """Whether the object has `helm.sh/resource-policy: keep`."""
    return annotation_values(body, HELM_RESOURCE_POLICY) == ("keep",)


def lacks_before_creation(policies: tuple[str, ...]) -> bool:
    """Whether `before-hook-creation` is off. It is Helm's default, but any explicit policy replaces it."""
    return bool(policies) and BEFORE_CREATION not in policies


def ref_of(body: Json, namespace: str, kinds: Mapping[str, ApiKind]) -> Ref:
    """The ref of the object that Helm creates from a manifest. An unknown kind counts as namespaced."""
    kind = kind_of(text(body, "apiVersion"), text(body, "kind"))
    served = kinds.get(kind) or BUILT_IN.get(kind)
    placed_in = (text(body, "metadata", "namespace") or namespace) if not served or served.namespaced else ""
    return Ref(kind, placed_in, text(body, "metadata", "name"))


@dataclass(frozen=True, eq=False)
class Hook:
    """One hook of a release, with the events, weight and delete policies that Helm uses for it."""

    ref: Ref
    body: Json
    events: frozenset[str]
    weight: int
    policies: tuple[str, ...]
    position: int = 0  # the hook's index in the release record
    running_since: str = ""  # when Helm started the hook, if the release record marks it as running

    @classmethod
    def annotated(cls, ref: Ref, body: Json) -> Self:
        """The hook as its own annotations describe it, for when there is no release record."""
        weight = str(annotations_of(body).get(WEIGHT, ""))
        # Helm takes a weight that is not an integer for 0.
        number = int(weight) if re.fullmatch(r"[-+]?[0-9]{1,18}", weight) else 0
        return cls(ref, body, events_of(body), number, annotation_values(body, POLICY))

    @property
    def runs(self) -> bool:
        """Whether the hook is a Job or a Pod."""
        return self.ref.kind in RUNNERS

    @property
    def run_order(self) -> tuple[int, str, bool]:
        """The hook's sort key.

        Helm sorts by weight, name and kind, with Pods and Jobs after what they need.
        """
        return self.weight, self.ref.name, self.runs

    @property
    def pod_spec(self) -> Json:
        return mapping(pod_template(self.ref.kind, self.body), "spec")

    @property
    def account(self) -> Ref:
        return account_of(self.pod_spec, self.ref.namespace)

    @property
    def start_needs(self) -> list[Ref]:
        """The account, Secrets and ConfigMaps that the hook's Pod needs to start. `default` always exists."""
        accounts = [] if self.account.name == "default" else [self.account]
        return accounts + mounts_of(self.pod_spec, self.ref.namespace)


@dataclass(frozen=True, eq=False)
class Chart:
    """A rendered chart: its hooks, its regular objects, and the kinds known when it was read."""

    hooks: list[Hook]
    objects: dict[Ref, Json]
    kinds: Mapping[str, ApiKind]

    @classmethod
    def of(cls, manifests: Iterable[Json], namespace: str, kinds: Mapping[str, ApiKind]) -> Self:
        """Build a chart from rendered manifests. Those with the hook annotation are its hooks."""
        bodies = list(manifests)
        defined = (defined_kind(body) for body in bodies if text(body, "kind") == "CustomResourceDefinition")
        known = {**BUILT_IN, **{kind.kind: kind for kind in defined}, **kinds}
        placed = [(ref_of(body, namespace, known), body) for body in bodies]
        hooks = [Hook.annotated(ref, body) for ref, body in placed if HELM_HOOK in annotations_of(body)]
        return cls(hooks, {ref: body for ref, body in placed if HELM_HOOK not in annotations_of(body)}, known)

    @cached_property
    def _hooks_by_ref(self) -> dict[Ref, list[Hook]]:
        found: dict[Ref, list[Hook]] = {}
        for hook in self.hooks:
            found.setdefault(hook.ref, []).append(hook)
        return found

    def hooks_at(self, ref: Ref) -> list[Hook]:
        """The hooks that create `ref`. A chart may define one object several times, for different events."""
        return self._hooks_by_ref.get(ref, [])

    def defines(self, ref: Ref) -> bool:
        return ref in self.objects or ref in self._hooks_by_ref

    def bodies(self) -> list[tuple[Ref, Json]]:
        return [*self.objects.items(), *((hook.ref, hook.body) for hook in self.hooks)]

    @cached_property
    def graph(self) -> Graph:
        """A graph of only the chart's roles and bindings, for questions about RBAC."""
        graph = Graph(self.kinds.values())
        for ref, body in self.bodies():
            if ref.kind in RBAC:
                placed = {**body, "metadata": {"namespace": ref.namespace, "name": ref.name}}
                graph.put(_catalog().node(ref.kind, placed, self.kinds))
        return graph

    def rights(self, hook: Hook) -> list[Ref]:
        """The chart's bindings of a hook's account, and the roles that they name."""
        bindings = [grant.binding for grant in grants(self.graph, hook.account)]
        return list(dict.fromkeys(ref for one in bindings for ref in (one.ref, *one.targets(LinkType.USES))))

    def needs(self, hook: Hook) -> list[Ref]:
        """All that a hook needs: what its Pod starts with, its RBAC, and the Namespaces that hold them."""
        found = [*hook.start_needs, *self.rights(hook)] if hook.runs else []
        namespaces = dict.fromkeys(ref.namespace for ref in (hook.ref, *found) if ref.namespace)
        return [*found, *map(namespace_ref, namespaces)]

    def needed_at(self, event: str) -> frozenset[Ref]:
        """The regular objects that the hooks of an event need."""
        hooks = (hook for hook in self.hooks if event in hook.events)
        return frozenset(ref for hook in hooks for ref in self.needs(hook) if ref in self.objects)
