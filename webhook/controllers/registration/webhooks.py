"""Which requests the API server sends to pruneguard. A test keeps the chart's copy in step."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from webhook.graph.fields import Json, items
from webhook.graph.names import ARGO_HOOK, HELM_HOOK, MODE, Mode
from webhook.graph.refs import VALIDATING_WEBHOOKS, Ref

NAME = "pruneguard"  # of both configurations, and of the Service
REGISTRATION = Ref(VALIDATING_WEBHOOKS, "", NAME)
DELETE = "delete.pruneguard.io"
LABELLED_DELETE = "labelled.delete.pruneguard.io"
OBSERVE = "observe.pruneguard.io"
HOOKS = "hooks.pruneguard.io"
# A selector and a list of rules are each replaced as a whole, so what changes at run time cannot share
# a webhook with what Helm or Flux applies. These belong to the server alone.
LINKED_DELETE = "linked.delete.pruneguard.io"
LINKED_OBSERVE = "linked.observe.pruneguard.io"
LINKED_HOOKS = "linked.hooks.pruneguard.io"
PROFILE_ROOTS = "roots.delete.pruneguard.io"
OWN_NAMESPACE = "own.delete.pruneguard.io"
SERVER_OWNED = frozenset({LINKED_DELETE, LINKED_OBSERVE, LINKED_HOOKS, PROFILE_ROOTS, OWN_NAMESPACE})
TIMEOUT_SECONDS = 3

# Resources are written `<group>/<plural>`. These are the namespaced cascade roots of the built-in profiles.
BUILT_IN_ROOTS = (
    "application.giantswarm.io/apps",
    "argoproj.io/applications",
    "helm.toolkit.fluxcd.io/helmreleases",
    "kustomize.toolkit.fluxcd.io/kustomizations",
)
_CLUSTER_CHURN = (
    "/nodes",
    "certificates.k8s.io/certificatesigningrequests",
    "networking.k8s.io/ipaddresses",
    "resource.k8s.io/resourceslices",
    "storage.k8s.io/csinodes",
    "storage.k8s.io/volumeattachments",
)
_NAMESPACED_CHURN = (
    "/endpoints",
    "/events",
    "apps/controllerrevisions",
    "coordination.k8s.io/leases",
    "discovery.k8s.io/endpointslices",
    "events.k8s.io/events",
)
_HOOK_KINDS = (
    "/configmaps",
    "/pods",
    "/secrets",
    "/serviceaccounts",
    "batch/jobs",
    "rbac.authorization.k8s.io/clusterrolebindings",
    "rbac.authorization.k8s.io/clusterroles",
    "rbac.authorization.k8s.io/rolebindings",
    "rbac.authorization.k8s.io/roles",
)
_OWN_RBAC = [NAME, f"{NAME}-delete"]
_NAMESPACE_CONTROLLER = [
    "system:serviceaccount:kube-system:namespace-controller",
    "system:kube-controller-manager",
]
_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_OPTED_IN = [Mode.ENFORCE.value, Mode.AUDIT.value]

# An error in a condition fails the request when the policy is Fail, so no field is read unchecked.
_RESOURCE = "(request.resource.group + '/' + request.resource.resource)"
_NOT_CHURN_OR_OWN = (
    f"!({_RESOURCE} in {list(_CLUSTER_CHURN)}) && "
    "!(request.resource.group == 'rbac.authorization.k8s.io' && oldObject != null && "
    f"oldObject.metadata.name in {_OWN_RBAC})"
)
_CAN_BE_NEEDED = (
    f"{_RESOURCE} in ['/pods', 'apps/replicasets'] ? "
    f"has(request.userInfo.username) && request.userInfo.username in {_NAMESPACE_CONTROLLER} : "
    f"{_RESOURCE} == '/secrets' ? "
    "!(oldObject != null && has(oldObject.type) && oldObject.type == 'helm.sh/release.v1') : "
    f"!({_RESOURCE} in {[*_NAMESPACED_CHURN, *BUILT_IN_ROOTS]})"
)
_ADDS_FINALIZER = (
    "has(object.metadata.finalizers) && request.resource.group != 'coordination.k8s.io' && "
    "has(request.userInfo.username) && request.userInfo.username.startsWith('system:serviceaccount:') && "
    "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:') && "
    "object.metadata.finalizers.exists(f, "
    "!has(oldObject.metadata.finalizers) || !(f in oldObject.metadata.finalizers))"
)
_IS_HOOK_OR_RELEASE = (
    "(has(object.type) && object.type == 'helm.sh/release.v1') || (has(object.metadata.annotations) && "
    f"('{HELM_HOOK}' in object.metadata.annotations || '{ARGO_HOOK}' in object.metadata.annotations))"
)


class Links(NamedTuple):
    """What the labels alone do not select."""

    deletes: frozenset[str] = frozenset()  # namespaces
    inheriting: frozenset[str] = frozenset()  # namespaces
    roots: frozenset[str] = frozenset()  # the cascade roots of users' profiles


def route_of(webhook: Json) -> str:
    """The route that answers a webhook: `delete` for `linked.delete.pruneguard.io`."""
    return str(webhook["name"]).removesuffix(".pruneguard.io").rpartition(".")[2]


def validating(namespace: str, failure_policy: str) -> list[Json]:
    roots = [*_rules(["DELETE"], ["*/*"], "Cluster"), *_rules(["DELETE"], BUILT_IN_ROOTS, "Namespaced")]
    contents = _rules(["DELETE"], ["*/*"], "Namespaced")
    everywhere, labelled = _selector(namespace), _selector(namespace, _term(MODE, "In", _OPTED_IN))
    delete, observe = _call(failure_policy), _call("Ignore")
    return [
        _match(DELETE, roots, everywhere, "not-churn-or-own", _NOT_CHURN_OR_OWN) | delete,
        _match(LABELLED_DELETE, contents, labelled, "can-be-needed", _CAN_BE_NEEDED) | delete,
        _match(OBSERVE, _rules(["UPDATE"], ["*/*"], "*"), labelled, "adds-finalizer", _ADDS_FINALIZER)
        | observe,
    ]


def mutating(namespace: str, failure_policy: str) -> list[Json]:
    rules = _rules(["CREATE", "UPDATE"], _HOOK_KINDS, "*")
    labelled = _selector(namespace, _term(MODE, "In", _OPTED_IN))
    match = _match(HOOKS, rules, labelled, "hook-or-release", _IS_HOOK_OR_RELEASE)
    return [match | _call(failure_policy) | {"reinvocationPolicy": "Never"}]


def server_owned(installed: Iterable[Json], links: Links) -> list[Json]:
    """Copies of the installed webhooks for `links`. No request matches both a copy and an original."""
    copies = {
        LABELLED_DELETE: (LINKED_DELETE, links.deletes),
        OBSERVE: (LINKED_OBSERVE, links.inheriting),
        HOOKS: (LINKED_HOOKS, links.deletes),
    }
    owned = []
    for webhook in installed:
        name, namespaces = copies.get(webhook["name"], ("", frozenset()))
        if namespaces:
            # A selector says nothing of cluster-scoped objects, which the original has already.
            rules = [rule | {"scope": "Namespaced"} for rule in webhook["rules"]]
            selector = _unlabelled(webhook, "In", namespaces)
            owned.append(webhook | {"name": name, "rules": rules, "namespaceSelector": selector})
        if webhook["name"] == LABELLED_DELETE and links.roots:
            rules = _rules(["DELETE"], links.roots, "Namespaced")
            selector = _unlabelled(webhook, "NotIn", links.deletes)
            owned.append(webhook | {"name": PROFILE_ROOTS, "rules": rules, "namespaceSelector": selector})
    return owned


def for_own_namespace(installed: Iterable[Json], namespace: str) -> list[Json]:
    """The webhook that warns whoever deletes pruneguard's own Namespace. It never fails closed."""
    changes = {
        "name": OWN_NAMESPACE,
        "rules": _rules(["DELETE"], ["/namespaces"], "Cluster"),
        "namespaceSelector": {"matchExpressions": [_term(_NAMESPACE_NAME, "In", [namespace])]},
        "failurePolicy": "Ignore",
    }
    return [webhook | changes for webhook in installed if webhook["name"] == DELETE]


def links_in(live: Iterable[Json]) -> Links:
    """What `server_owned` was given, read back from a configuration's webhooks."""
    found = {webhook["name"]: webhook for webhook in live}

    def namespaces(*names: str) -> frozenset[str]:
        return frozenset(
            value
            for name in names
            for term in items(found, name, "namespaceSelector", "matchExpressions")
            if (term["key"], term["operator"]) == (_NAMESPACE_NAME, "In")
            for value in term["values"]
        )

    rules = items(found, PROFILE_ROOTS, "rules")
    roots = frozenset(f"{rule['apiGroups'][0]}/{plural}" for rule in rules for plural in rule["resources"])
    return Links(namespaces(LINKED_DELETE, LINKED_HOOKS), namespaces(LINKED_OBSERVE), roots)


def _match(name: str, rules: list[Json], selector: Json, condition: str, expression: str) -> Json:
    return {
        "name": name,
        "rules": rules,
        "namespaceSelector": selector,
        "matchConditions": [{"name": condition, "expression": expression}],
    }


def _call(failure_policy: str) -> Json:
    return {
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": TIMEOUT_SECONDS,
        "failurePolicy": failure_policy,
    }


def _rules(operations: list[str], resources: Iterable[str], scope: str) -> list[Json]:
    by_group = defaultdict(list)
    for resource in sorted(resources):
        group, _, plural = resource.partition("/")
        by_group[group].append(plural)
    return [
        {
            "operations": operations,
            "apiGroups": [group],
            "apiVersions": ["*"],
            "resources": plurals,
            "scope": scope,
        }
        for group, plurals in by_group.items()
    ]


def _term(key: str, operator: str, values: list[str]) -> Json:
    return {"key": key, "operator": operator, "values": values}


def _selector(own_namespace: str, *terms: Json) -> Json:
    return {"matchExpressions": [_term(_NAMESPACE_NAME, "NotIn", ["kube-system", own_namespace]), *terms]}


def _unlabelled(labelled: Json, operator: str, namespaces: Collection[str]) -> Json:
    """The webhook's selector, turned to the namespaces that have not opted in. Its exclusions stay."""
    selector: Json = labelled["namespaceSelector"]
    terms = [term for term in items(selector, "matchExpressions") if term["key"] != MODE]
    terms.append(_term(MODE, "NotIn", _OPTED_IN))
    if namespaces:
        terms.append(_term(_NAMESPACE_NAME, operator, sorted(namespaces)))
    return selector | {"matchExpressions": terms}
