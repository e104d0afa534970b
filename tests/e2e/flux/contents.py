"""Small things for a test to put into a repository."""

from lab.scenarios.objects import live
from lab.standins.metadata import manifest
from lab.wait import wait_for

RBAC = "rbac.authorization.k8s.io"


def config(repo, name="data", **fields):
    return manifest("v1/ConfigMap", name, repo.namespace, **fields)


def lingering(obj):
    """With a finalizer that only the test removes."""
    return obj | {"metadata": obj["metadata"] | {"finalizers": ["lab.example/test"]}}


def tenant(repo, name="tenant"):
    """A ServiceAccount, and the binding that lets it do anything in the repository's Namespace."""
    account = manifest("v1/ServiceAccount", name, repo.namespace)
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", **account["metadata"]}]
    return account, manifest(f"{RBAC}/v1/RoleBinding", name, repo.namespace, roleRef=role, subjects=subjects)


def uid(lab, obj):
    return live(lab, obj)["metadata"]["uid"]


def wait_for_event(repo, obj, text):
    return wait_for(lambda: [e for e in repo.events(obj) if text in e["message"]], f"an Event with {text!r}")[
        0
    ]
