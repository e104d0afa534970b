"""Reads the links and facts of Kubernetes' own kinds, which a profile's field paths could not express."""

from collections.abc import Callable
from sys import intern

from webhook.graph import refs
from webhook.graph.fields import Json, dig, is_true, items, mapping, text, texts
from webhook.graph.grants import GROUP, update_targets
from webhook.graph.node import Flag, Link, LinkType, Node, Outage, Relation, RoleRules, Selector, Workload
from webhook.graph.rbac import Rule
from webhook.graph.refs import ApiKind, Ref, group_kind
from webhook.graph.syncs import APPLICATION, APPLICATION_SET
from webhook.profiles.argocd_status import read_generation, read_sync
from webhook.profiles.flux_status import read_installation, read_readiness, read_rollout
from webhook.profiles.irreplaceable import STORAGE_READERS
from webhook.profiles.metadata import MAX_REASON, shared_name, shared_ref
from webhook.profiles.podspec import (
    account_of,
    claims_of,
    default_account_of,
    mounts_of,
    pod_template,
    program_of,
    settings_of,
    watched_by,
)

RUNS_AS = Relation(LinkType.RUNS_AS, replaceable=True)
MOUNTS = Relation(LinkType.MOUNTS, replaceable=True)
STORES_IN = Relation(LinkType.STORES_IN)
BINDS = Relation(LinkType.BINDS)
GRANTS = Relation(LinkType.USES, replaceable=True)
UPDATES = Relation(LinkType.UPDATES)
CALLS = Relation(LinkType.CALLS)
INSTALLED_WITH = Relation(LinkType.INSTALLED_WITH)
# The texts follow "which" in a denial, as a profile's `reason` does.
CONVERTS = Relation(LinkType.CONVERTS, "the API server needs to read objects of that kind", replaceable=True)
SERVES_API = Relation(
    LinkType.NEEDS, "that API needs; while it is down, no Namespace finishes terminating", replaceable=True
)
SERVES_WEBHOOK = Relation(
    LinkType.NEEDS,
    "that webhook needs; it fails closed, so every request it matches would fail",
    replaceable=True,
)

# Many charts add rules to the roles admin, edit and view. Aggregation into those is ignored, or each such
# chart would be held for whoever is bound to one of them.
_USER_FACING_AGGREGATION = frozenset(
    f"rbac.authorization.k8s.io/aggregate-to-{role}" for role in ("admin", "edit", "view")
)
# The facts of a Pod or a Job say only whether it has finished, so all of them share these two values.
_RUNNING, _FINISHED = Workload((), "", False), Workload((), "", True)
COMPOSITE_DEFINITION = "CompositeResourceDefinition.apiextensions.crossplane.io"


def _pairs(labels: Json) -> tuple[tuple[str, str], ...]:
    return tuple((intern(key), intern(value)) for key, value in labels.items() if _both_text(key, value))


def _both_text(key: object, value: object) -> bool:
    return isinstance(key, str) and isinstance(value, str)


def has_finished(kind: str, body: Json) -> bool:
    """Whether a Pod or a Job has succeeded or failed."""
    if kind == refs.POD:
        return text(body, "status", "phase") in ("Succeeded", "Failed")
    return kind == refs.JOB and (is_true(body, "Complete") or is_true(body, "Failed"))


def _is_unstarted(status: Json) -> bool:
    """Whether no container of a Pod has run yet, or a Job's controller has been unable to create a Pod."""
    if "phase" not in status:
        return "startTime" in status and not any(map(status.get, ("active", "failed", "succeeded")))
    containers = items(status, "initContainerStatuses") + items(status, "containerStatuses")
    return status["phase"] == "Pending" and all("waiting" in mapping(one, "state") for one in containers)


def _workload(node: Node, body: Json) -> None:
    kind, namespace, _ = node.ref
    template = pod_template(kind, body)
    spec = mapping(template, "spec")
    finished = has_finished(kind, body) or dig(body, "spec", "replicas") == 0
    links = [Link(RUNS_AS, account_of(spec, namespace))]
    if kind in refs.WORKLOADS:
        labels, watched = _pairs(mapping(template, "metadata", "labels")), watched_by(template, namespace)
        node.details = Workload(
            labels, program_of(spec), finished, settings_of(spec), watched, default_account_of(spec)
        )
        links += [Link(STORES_IN, ref) for ref in claims_of(spec, namespace)]
    else:
        node.details = _FINISHED if finished else _RUNNING
        if not finished and _is_unstarted(mapping(body, "status")):
            node.flags += (Flag.UNSTARTED,)
    if kind in refs.WORKLOADS or node.marks.hook:
        links += [Link(MOUNTS, ref) for ref in mounts_of(spec, namespace)]
    node.links += tuple(links)


def _service(node: Node, body: Json) -> None:
    node.details = Selector(_pairs(mapping(body, "spec", "selector")))


def _role(node: Node, body: Json) -> None:
    """Read a role's rules, what it may update, and what it aggregates."""
    fields = ("apiGroups", "resources", "verbs", "resourceNames")
    rules = (
        Rule(*(tuple(map(intern, texts(rule, field))) for field in fields)) for rule in items(body, "rules")
    )
    node.details = RoleRules(tuple(rule for rule in rules if rule.resources))
    targets = sorted({target for rule in node.details.rules for target in update_targets(rule)})
    node.links += tuple(Link(UPDATES, shared_ref(*target)) for target in targets)
    if any("." in target.name for target in targets) and node.ref.kind == refs.CLUSTER_ROLE:
        selectors = items(body, "aggregationRule", "clusterRoleSelectors")
        plain = (mapping(one, "matchLabels") for one in selectors if not items(one, "matchExpressions"))
        collects = tuple(Selector(_pairs(one)) for one in plain if _USER_FACING_AGGREGATION.isdisjoint(one))
        node.details = RoleRules(node.details.rules, _pairs(mapping(body, "metadata", "labels")), collects)


def _binding(node: Node, body: Json) -> None:
    namespace, role = node.ref.namespace, shared_name(text(body, "roleRef", "name"))
    local = text(body, "roleRef", "kind") == "Role"
    links = [Link(GRANTS, Ref(refs.ROLE, namespace, role) if local else Ref(refs.CLUSTER_ROLE, "", role))]
    for subject in items(body, "subjects"):
        kind, name = text(subject, "kind"), shared_name(text(subject, "name"))
        if kind == "ServiceAccount":
            home = intern(text(subject, "namespace")) or namespace
            links.append(Link(BINDS, Ref(refs.ACCOUNT, home, name)))
        elif kind == "Group" and name.startswith("system:"):
            links.append(Link(BINDS, Ref(GROUP, "", name)))
        elif kind == "User" and (account := account_named(name)):
            links.append(Link(BINDS, account))
    node.links += tuple(links)


def account_named(user: str) -> Ref | None:
    """The ServiceAccount behind a user name, if it is one."""
    parts = user.split(":")
    return (
        Ref(refs.ACCOUNT, *parts[2:])
        if len(parts) == 4 and parts[:2] == ["system", "serviceaccount"]
        else None
    )


def _backend(node: Node, relation: Relation, service: Json) -> None:
    """Link the node to the Service that a webhook or an APIService calls, if it calls one."""
    link = Link(relation, Ref(refs.SERVICE, text(service, "namespace"), text(service, "name")))
    if service and link not in node.links:
        node.links += (link,)


def _api_service(node: Node, body: Json) -> None:
    _backend(node, SERVES_API, mapping(body, "spec", "service"))
    for condition in items(body, "status", "conditions"):
        if (text(condition, "type"), text(condition, "status")) == ("Available", "False"):
            node.details = Outage(text(condition, "message")[:MAX_REASON])


def _webhooks(node: Node, body: Json) -> None:
    for webhook in items(body, "webhooks"):
        closed = text(webhook, "failurePolicy") != "Ignore" and items(webhook, "rules")
        _backend(node, SERVES_WEBHOOK if closed else CALLS, mapping(webhook, "clientConfig", "service"))


def defined_kind(crd: Json) -> ApiKind:
    """The kind that a CRD defines. Its version is empty if none is served."""
    served = [version for version in items(crd, "spec", "versions") if dig(version, "served") is True]
    # The stored version can be read even while the conversion webhook is down.
    best: Json = next(
        (version for version in served if dig(version, "storage") is True), served[0] if served else {}
    )
    names = mapping(crd, "spec", "names")
    return ApiKind(
        group_kind(text(crd, "spec", "group"), text(names, "kind")),
        text(best, "name"),
        text(names, "plural"),
        text(crd, "spec", "scope") != "Cluster",
        texts(names, "shortNames"),
        texts(names, "categories"),
    )


def defined_kinds(kind: str, body: Json) -> list[ApiKind]:
    """The kinds that a manifest defines: a CRD's, or those for which Crossplane will create the CRDs."""
    if kind != COMPOSITE_DEFINITION:
        return [defined_kind(body)] if kind == refs.CRD else []
    composite, spec = defined_kind(body), mapping(body, "spec")
    # A composite of Crossplane v1 is cluster-scoped, and one of v2 is namespaced by default.
    scope = text(spec, "scope") or ("Namespaced" if text(body, "apiVersion").endswith("/v2") else "Cluster")
    found = [composite._replace(namespaced=scope == "Namespaced", categories=("composite",))]
    if names := mapping(spec, "claimNames"):
        claim = defined_kind({"spec": spec | {"names": names}})
        found.append(claim._replace(namespaced=True, categories=("claim",)))
    return found


def _crd(node: Node, body: Json) -> None:
    node.details = defined_kind(body)
    annotations = mapping(body, "metadata", "annotations")
    for key in annotations:
        if key.startswith("operatorframework.io/installed-alongside-"):
            namespace, _, name = text(annotations, key).partition("/")
            node.links += (Link(INSTALLED_WITH, Ref(refs.CLUSTER_SERVICE_VERSION, namespace, name)),)
    if text(body, "spec", "conversion", "strategy") == "Webhook":
        _backend(node, CONVERTS, mapping(body, "spec", "conversion", "webhook", "clientConfig", "service"))


# For each kind, the function that adds an object's links and facts to its node.
READERS: dict[str, Callable[[Node, Json], None]] = {
    **dict.fromkeys((*refs.WORKLOADS, refs.POD, refs.JOB), _workload),
    **dict.fromkeys(refs.ROLES, _role),
    **dict.fromkeys(refs.BINDINGS, _binding),
    **dict.fromkeys((refs.VALIDATING_WEBHOOKS, refs.MUTATING_WEBHOOKS), _webhooks),
    **STORAGE_READERS,
    refs.KUSTOMIZATION: read_rollout,
    refs.HELM_RELEASE: read_installation,
    refs.RESOURCE_SET: read_readiness,
    APPLICATION: read_sync,
    APPLICATION_SET: read_generation,
    refs.SERVICE: _service,
    refs.API_SERVICE: _api_service,
    refs.CRD: _crd,
}
