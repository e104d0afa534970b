"""A cluster as plain data, for the tests of the pure layers."""

import functools
import itertools
from datetime import UTC, datetime

from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.names import ALLOW_DELETE, MODE
from webhook.graph.records import ReleaseContents, Uninstall
from webhook.graph.refs import ApiKind, Ref
from webhook.needs.view import View
from webhook.policy.judge import judge
from webhook.policy.verdict import Delete
from webhook.profiles.catalog import Catalog
from webhook.profiles.loading import parse_profiles

NOW = 1_800_000_000
CLUSTER = "Cluster.cluster.x-k8s.io"
MACHINE = "Machine.cluster.x-k8s.io"
CONTROL_PLANE = "KubeadmControlPlane.controlplane.cluster.x-k8s.io"
KUSTOMIZATION = "Kustomization.kustomize.toolkit.fluxcd.io"
ORGANIZATION = "Organization.security.giantswarm.io"
APPLICATION = "Application.argoproj.io"
DEPLOYMENT = "Deployment.apps"
WIDGET = "Widget.example.com"
FINALIZER = "example.com/cleanup"
FLUX = "kustomize.toolkit.fluxcd.io"


@functools.cache
def _catalog(profiles):
    """A catalog never changes, and building one costs more than most tests do."""
    return Catalog(parse_profiles("test", profiles.encode()))


class World:
    """Objects as plain data, and the graph of them.

    Methods take and return refs. After changing `bodies` by hand, call `sync`, which does what a watch would.
    """

    def __init__(self, profiles=""):
        self.catalog = _catalog(profiles)
        self.graph = Graph()
        self.bodies = {}
        self.changes = 0  # how often an object has been written or removed
        self._numbers = itertools.count(1)

    def add(self, kind, path, *, owners=(), labels=None, annotations=None, finalizers=(), **fields):
        """Create an object. `path` is `namespace/name`, or only the name of a cluster-scoped object."""
        namespace, _, name = path.rpartition("/")
        ref = Ref(kind, namespace, name)
        plural = f"{ref.short_kind.lower()}s"
        self.graph.kinds.setdefault(kind, ApiKind(kind, "v1", plural, bool(namespace)))
        metadata = {
            "name": name,
            "namespace": namespace,
            "uid": f"uid-{next(self._numbers)}",
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
            "finalizers": list(finalizers),
            "ownerReferences": [self.owner_reference(owner) for owner in owners],
        }
        self.bodies[ref] = {"metadata": metadata, **fields}
        return self.sync(ref)

    def owner_reference(self, owner):
        return {
            "apiVersion": self.graph.kinds[owner.kind].api_version,
            "kind": owner.short_kind,
            "name": owner.name,
            "uid": self.metadata(owner)["uid"],
            "blockOwnerDeletion": True,
        }

    def metadata(self, ref):
        return self.bodies[ref]["metadata"]

    def next_version(self):
        return str(next(self._numbers))

    def sync(self, ref):
        self.changes += 1
        self.metadata(ref)["resourceVersion"] = self.next_version()
        self.graph.put(self.catalog.node(ref.kind, self.bodies[ref], self.graph.kinds))
        return ref

    def mark(self, ref, field, marks):
        self.metadata(ref)[field].update(marks)
        return self.sync(ref)

    def override(self, ref, reason="it is dead"):
        return self.mark(ref, "annotations", {ALLOW_DELETE: reason})

    def start_deleting(self, ref, *finalizers, at=NOW):
        self.metadata(ref)["deletionTimestamp"] = datetime.fromtimestamp(at, UTC).isoformat()
        self.metadata(ref)["finalizers"] += finalizers
        return self.sync(ref)

    def remove(self, *gone):
        self.changes += 1
        for ref in gone:
            del self.bodies[ref]
            self.graph.remove(ref)

    def view(self, **options):
        return View(self.graph, self.catalog, NOW, **options)

    def judge(self, ref, **request):
        return judge(self.view(), Delete(self.graph.get(ref), **request))

    def outcome(self, ref, **request):
        verdict = self.judge(ref, **request)
        return f"audit {verdict.outcome}" if verdict.audit else str(verdict.outcome)

    def namespace(self, name, mode="enforce", **options):
        return self.add(refs.NAMESPACE, name, labels={MODE: mode} if mode else {}, **options)

    def cluster(self, path, machines=1, **spec):
        """Add a Cluster with a control plane, Secrets and Machines. Returns the Cluster; see `beside`."""
        namespace, name = path.split("/")
        label = {"cluster.x-k8s.io/cluster-name": name}
        plane = {"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "KubeadmControlPlane", "name": name}
        cluster = self.add(CLUSTER, path, spec={"controlPlaneRef": plane, **spec})
        control_plane = self.add(CONTROL_PLANE, path, owners=[cluster], labels=label)
        for suffix in ("kubeconfig", "ca"):
            self.add(refs.SECRET, f"{path}-{suffix}", owners=[control_plane], labels=label)
        for number in range(machines):
            self.add(MACHINE, f"{namespace}/{name}-{number}", owners=[cluster], labels=label)
        return cluster

    def kustomization(self, path, *members, **spec):
        """Add a Kustomization that has applied these objects."""
        namespace, name = path.split("/")
        for member in members:
            self.mark(member, "labels", {f"{FLUX}/name": name, f"{FLUX}/namespace": namespace})
        status = {"inventory": {"entries": [inventory_entry(member) for member in members]}}
        return self.add(KUSTOMIZATION, path, spec={"prune": True, **spec}, status=status)

    def finalized(self, kind, path, finalizer=FINALIZER, manager="manager", **fields):
        """Add an object to which that field manager has added a finalizer."""
        ref = self.add(kind, path, finalizers=[finalizer], **fields)
        owned = {"f:metadata": {"f:finalizers": {f'v:"{finalizer}"': {}}}}
        self.metadata(ref)["managedFields"] = [
            {"manager": manager, "fieldsV1": owned},
            {"manager": "kubectl"},
        ]
        return self.sync(ref)

    def crd(self, kind):
        """Add the CRD of a kind that has an object already."""
        served = self.graph.kinds[kind]
        names = {"kind": kind.partition(".")[0], "plural": served.plural}
        return self.add(refs.CRD, served.crd.name, spec={"group": served.group, "names": names})

    def operator(
        self,
        path,
        *,
        group="example.com",
        resource="widgets",
        image="example.com/operator:1",
        rules=None,
        container=None,
        owners=(),
    ):
        """Add and return, in this order: a Deployment, its account, ClusterRole, binding and Secret."""
        namespace, name = path.split("/")
        pod = {
            "serviceAccountName": name,
            "containers": [{"image": image, **(container or {})}],
            "volumes": [{"secret": {"secretName": name}}],
        }
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        rules = [may(group, resource)] if rules is None else rules
        return [
            self.add(DEPLOYMENT, path, owners=owners, spec={"template": template}),
            self.add(refs.ACCOUNT, path),
            self.add(refs.CLUSTER_ROLE, name, rules=rules),
            self.bind(name, name, Ref(refs.ACCOUNT, namespace, name)),
            self.add(refs.SECRET, path),
        ]

    def bind(self, path, role, account):
        subject = {"kind": "ServiceAccount", "name": account.name, "namespace": account.namespace}
        kind = refs.ROLE_BINDING if "/" in path else refs.CLUSTER_ROLE_BINDING
        return self.add(kind, path, roleRef={"kind": "ClusterRole", "name": role}, subjects=[subject])

    def release(self, path, *members, status="deployed", revision=1):
        """Add a Helm release of these objects."""
        namespace, name = path.split("/")
        for member in members:
            owner = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
            self.mark(member, "annotations", owner)
        labels = {"owner": "helm", "name": name, "version": str(revision), "status": status}
        self.add(refs.SECRET, f"{namespace}/sh.helm.release.v1.{name}.v{revision}", labels=labels)
        return Ref(refs.RELEASE, namespace, name)

    def uninstall(self, path, *members, user="ana", hook_needs=()):
        """Add a Helm release whose uninstall that user has begun."""
        release = self.release(path, *members, status="uninstalling")
        uid = self.graph.get(release).uid
        self.graph.records.put(Uninstall(release, uid, user, NOW))
        self.graph.release_contents[release] = ReleaseContents(uid, frozenset(members), frozenset(hook_needs))
        return release


def may(group, *resources):
    """An RBAC rule that allows updates."""
    return {"apiGroups": [group], "resources": list(resources), "verbs": ["update"]}


def inventory_entry(ref):
    kind, _, group = ref.kind.partition(".")
    return {"id": f"{ref.namespace}_{ref.name.replace(':', '__')}_{group}_{kind}"}


def beside(ref, kind, suffix=""):
    """The ref of another kind that has the same namespace and name, such as a Cluster's `-ca` Secret."""
    return Ref(kind, ref.namespace, ref.name + suffix)
