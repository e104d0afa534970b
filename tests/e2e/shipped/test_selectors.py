"""Which requests the API server sends to which webhook.

The webhooks fail closed and nobody listens, so a request fails just when it matches.
"""

import socket

import pytest

from lab.api import ApiError, address
from lab.lab import unique
from lab.scenarios.helm.chartparts import RBAC, pod_spec
from lab.standins.metadata import manifest, marked
from lab.wait import wait_for
from webhook.controllers.registration import webhooks
from webhook.controllers.registration.webhooks import ExtraMatches
from webhook.graph.names import MODE

HOOK = {"helm.sh/hook": "pre-delete"}
OPERATOR = "system:serviceaccount:operators:any"
NAMESPACE_CONTROLLER = "system:serviceaccount:kube-system:namespace-controller"
KUSTOMIZATION = "kustomize.toolkit.fluxcd.io/v1/Kustomization"
FIELDS = {
    "Pod": {"spec": pod_spec("default") | {"nodeName": "nowhere"}},
    "Kustomization": {
        "spec": {
            "interval": "1h",
            "prune": True,
            "suspend": True,
            "sourceRef": {"kind": "Bucket", "name": "x"},
        }
    },
}


class Probe:
    """Sends a dry run once for each webhook, as a member of a group that only that webhook matches."""

    def __init__(self, lab, url):
        self.lab, self.name = lab, unique("selectors")
        self.places = {place: lab.namespace(place) for place in ("plain", "provider", "inheriting")}
        self.places |= {"labelled": lab.namespace("labelled", "audit"), "own": lab.namespace("own", "audit")}
        self.places |= {"system": "kube-system", "cluster": None}
        inheriting = frozenset({self.places["inheriting"]})
        # A namespace that has opted in meanwhile must not match twice.
        deletes = inheriting | {self.places["provider"], self.places["labelled"]}
        links = ExtraMatches(
            deletes, inheriting, frozenset({"/serviceaccounts"}), frozenset({"/secrets/needed"})
        )
        self.kinds = {"Validating": webhooks.validating, "Mutating": webhooks.mutating}
        self.names = []
        for kind, define in self.kinds.items():
            installed = [one | {"clientConfig": {"url": url}} for one in define(self.places["own"], "Fail")]
            each = [self._alone(one) for one in installed + webhooks.server_owned(installed, links)]
            self.names += [one["name"] for one in each]
            type_ = f"admissionregistration.k8s.io/v1/{kind}WebhookConfiguration"
            lab.api.create(manifest(type_, self.name, webhooks=each))

    def _alone(self, webhook):
        is_asked = f"has(request.userInfo.groups) && '{webhook['name']}' in request.userInfo.groups"
        conditions = [*webhook.get("matchConditions", ()), {"name": "is-asked", "expression": is_asked}]
        return webhook | {"failurePolicy": "Fail", "matchConditions": conditions}

    def close(self):
        for kind in self.kinds:
            self.lab.api.delete(f"{kind}WebhookConfiguration", self.name)

    def reached(self, action, kind, place, user="someone", annotations=None, name=None, **fields):
        obj = manifest(kind, name or unique("probe"), self.places[place], **fields)
        obj = marked(obj | FIELDS.get(obj["kind"], {}), "annotations", annotations or {})
        api, resource = self.lab.api, self.lab.api.discovery.resolve(kind)
        namespace, name = self.places[place], obj["metadata"]["name"]
        method, path, body = {
            "create": ("POST", resource.path(namespace, None, None), obj),
            "delete": ("DELETE", resource.path(namespace, name, None), None),
            "delete all": ("DELETE", resource.path(namespace, None, None), None),
            "finalize": (
                "PATCH",
                resource.path(namespace, name, None),
                {"metadata": {"finalizers": ["a.io/b"]}},
            ),
            "edit": ("PATCH", resource.path(namespace, name, None), {"metadata": {"labels": {"a": "b"}}}),
        }[action]
        if action != "create":
            api.create(obj)
        query = {
            "dryRun": "All",
            "fieldSelector": f"metadata.name={name}" if action == "delete all" else None,
        }
        found = set()
        for webhook in self.names:
            headers = {"Impersonate-User": user, "Impersonate-Group": webhook}
            if method == "PATCH":
                headers["Content-Type"] = "application/merge-patch+json"
            try:
                api.request(method, path, body, query, headers)
            except ApiError as error:
                # Any other error, as from a condition that reads a missing field, fails the test.
                if f'failed calling webhook "{webhook}"' not in error.message:
                    raise
                found.add(webhook.removesuffix(".pruneguard.io"))
        if action != "create":
            api.delete(*address(obj), grace=0)
        return found


@pytest.fixture(scope="module")
def probe(lab, shared_guard):
    shared_guard.close()
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        probe = Probe(lab, f"https://127.0.0.1:{nobody.getsockname()[1]}")
        groups = [{"apiGroup": RBAC, "kind": "Group", "name": name} for name in probe.names]
        admin = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
        grant = manifest(f"{RBAC}/v1/ClusterRoleBinding", probe.name, roleRef=admin, subjects=groups)
        lab.api.create(grant)
        try:
            question = "auth", "can-i", "delete", "secrets", "--as=someone", f"--as-group={probe.names[0]}"
            wait_for(lambda: lab.kubectl(*question, check=False).returncode == 0, "the rights")
            wait_for(lambda: probe.reached("delete", "v1/Secret", "labelled"), "the validating webhooks")
            wait_for(lambda: probe.reached("create", "v1/Secret", "labelled", annotations=HOOK), "the others")
            yield probe
        finally:
            probe.close()
            lab.api.delete(*address(grant))


def case(sentence, expected, *request, **options):
    return pytest.param(request, options, {expected} if expected else set(), id=sentence)


OF_HELM = {"meta.helm.sh/release-name": "any"}
RELEASE = {"type": "helm.sh/release.v1"}
LEASE, ROLE = "coordination.k8s.io/v1/Lease", f"{RBAC}/v1/ClusterRole"
CASES = [
    case("a delete where nothing opted in reaches none", None, "delete", "v1/Secret", "plain"),
    case("a delete in a labelled namespace", "labelled.delete", "delete", "v1/Secret", "labelled"),
    case("a bulk delete, which has no name", "labelled.delete", "delete all", "v1/Secret", "labelled"),
    case("a delete in a provider's namespace", "linked.delete", "delete", "v1/Secret", "provider"),
    case("its own namespace is left out", None, "delete", "v1/Secret", "own"),
    case("kube-system is left out, roots too", None, "delete", "v1/ServiceAccount", "system"),
    case("but for a controller's objects", "system.delete", "delete", "v1/Secret", "system", name="needed"),
    case("which go by name", None, "delete", "v1/Secret", "system"),
    case("and by kind", None, "delete", "v1/ConfigMap", "system", name="needed"),
    *(
        case(f"{user} is never held there", None, "delete", "v1/Secret", "system", user, name="needed")
        for user in ("system:node:one", "system:kube-controller-manager", NAMESPACE_CONTROLLER)
    ),
    case("any Namespace", "delete", "delete", "v1/Namespace", "cluster"),
    case("any cluster-scoped object", "delete", "delete all", ROLE, "cluster"),
    case("its own role is left out", None, "delete", ROLE, "cluster", name="pruneguard-delete"),
    case("Nodes are left out", None, "delete", "v1/Node", "cluster"),
    case("a built-in root anywhere", "delete", "delete", KUSTOMIZATION, "plain"),
    case("a built-in root in a labelled namespace, once", "delete", "delete", KUSTOMIZATION, "labelled"),
    case("a built-in root in a linked namespace, once", "delete", "delete", KUSTOMIZATION, "provider"),
    case("a profile's root anywhere", "roots.delete", "delete", "v1/ServiceAccount", "plain"),
    case(
        "a profile's root where labelled, once", "labelled.delete", "delete", "v1/ServiceAccount", "labelled"
    ),
    case("a profile's root where linked, once", "linked.delete", "delete", "v1/ServiceAccount", "provider"),
    case("Leases are left out", None, "delete", LEASE, "labelled"),
    case("Helm may trim its history", None, "delete", "v1/Secret", "labelled", **RELEASE),
    case(
        "a release record that goes with its namespace",
        "labelled.delete",
        *("delete", "v1/Secret", "labelled", NAMESPACE_CONTROLLER),
        **RELEASE,
    ),
    case("an ordinary Pod delete is left out", None, "delete", "v1/Pod", "labelled"),
    case(
        "a Pod that goes with its namespace",
        "labelled.delete",
        "delete",
        "v1/Pod",
        "labelled",
        NAMESPACE_CONTROLLER,
    ),
    case("an operator adds a finalizer", "observe", "finalize", "v1/Secret", "labelled", OPERATOR),
    case("it adds one to a cluster-scoped object, once", "observe", "finalize", ROLE, "cluster", OPERATOR),
    case(
        "it adds one where the mode is inherited",
        "linked.observe",
        "finalize",
        "v1/Secret",
        "inheriting",
        OPERATOR,
    ),
    case("it adds one in a provider's namespace", None, "finalize", "v1/Secret", "provider", OPERATOR),
    case("it adds one to a Lease", None, "finalize", LEASE, "labelled", OPERATOR),
    case("a person adds one", None, "finalize", "v1/Secret", "labelled"),
    case("Kubernetes adds one", None, "finalize", "v1/Secret", "labelled", NAMESPACE_CONTROLLER),
    case("an ordinary update reaches none", None, "edit", "v1/Secret", "labelled", OPERATOR),
    case(
        "an operator creates a Service's settings", "observe", "create", "v1/ConfigMap", "labelled", OPERATOR
    ),
    case("it creates them where nothing opted in", None, "create", "v1/ConfigMap", "plain", OPERATOR),
    case("it creates them for Helm", None, "create", "v1/ConfigMap", "labelled", OPERATOR, OF_HELM),
    case("a mistyped mode", "marks.observe", "create", "v1/Namespace", "cluster", annotations={MODE: "on"}),
    case("a valid mode never waits", None, "create", "v1/Namespace", "cluster", annotations={MODE: "off"}),
    case("an old typo reaches none", None, "edit", ROLE, "cluster", annotations={MODE: "on"}),
    case("an ordinary create reaches none", None, "create", "v1/ConfigMap", "labelled"),
    case("a Helm hook", "hooks", "create", "v1/Pod", "labelled", annotations=HOOK),
    case(
        "an Argo CD hook",
        "hooks",
        "edit",
        "v1/Secret",
        "labelled",
        annotations={"argocd.argoproj.io/hook": ""},
    ),
    case("a cluster-scoped hook, once", "hooks", "create", ROLE, "cluster", annotations=HOOK),
    case("a release record", "hooks", "create", "v1/Secret", "labelled", **RELEASE),
    case(
        "a release record where the mode is inherited",
        "linked.hooks",
        "edit",
        "v1/Secret",
        "inheriting",
        **RELEASE,
    ),
    case("a hook where nothing opted in reaches none", None, "create", "v1/Pod", "plain", annotations=HOOK),
]


@pytest.mark.parametrize(("sent", "options", "expected"), CASES)
def test_a_request_reaches_the_one_webhook_that_is_meant_for_it(probe, sent, options, expected):
    assert probe.reached(*sent, **options) == expected
