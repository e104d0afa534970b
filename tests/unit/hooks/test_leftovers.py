"""What an uninstall leaves is sorted into what goes, what waits and what stays."""

import pytest

from lab.scenarios.helm.chartparts import account, annotated, deployment, manifest, pod_spec, rule
from tests.support.charts import NAMESPACE, as_hook, graph_of, hook_job, hooks
from webhook.diagnosis.leftovers.orphans import orphaned_hooks, orphaned_leases
from webhook.graph.records import Uninstall
from webhook.graph.refs import RELEASE, Ref
from webhook.hooks.sweep.leftovers import left_by, sort_leftover_hooks
from webhook.hooks.sweep.release_pods import is_going, is_pod_of, pods_of

APP = Ref(RELEASE, NAMESPACE, "app")
RBAC = hooks(account("z", NAMESPACE, rule("", "pods", "get")), "pre-install")
RUNNING = hook_job("job", "pre-install", "z")
DONE = RUNNING | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
CLAIM = manifest("v1", "PersistentVolumeClaim", "data", NAMESPACE)


def stamped(*objects, release="shop/app"):
    return [annotated(obj, {"pruneguard.io/release": release}) for obj in objects]


def owned(obj, owner):
    name = owner["metadata"]["name"]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name}
    references = [reference | {"uid": f"{owner['kind']}/{name}"}]
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": references}}


def pod(name, user="default", phase="Running"):
    return manifest("v1", "Pod", name, NAMESPACE, spec=pod_spec(user), status={"phase": phase})


@pytest.mark.parametrize(
    ("objects", "removed", "waiting", "kept"),
    [
        pytest.param(
            stamped(*RBAC, DONE),
            "Job RoleBinding Role ServiceAccount",
            "",
            "",
            id="a finished hook goes before its RBAC",
        ),
        pytest.param(
            stamped(*RBAC, RUNNING | {"status": {"startTime": "2026-01-01T00:00:00Z"}}),
            "Job RoleBinding Role ServiceAccount",
            "",
            "",
            id="a hook that never got a Pod goes",
        ),
        pytest.param(
            [*stamped(*RBAC, RUNNING), owned(pod("job-x", "z", "Pending"), RUNNING)],
            "Job RoleBinding Role ServiceAccount",
            "",
            "",
            id="so does one whose Pod never started",
        ),
        pytest.param(
            stamped(*RBAC, RUNNING),
            "",
            "Job Role RoleBinding ServiceAccount",
            "",
            id="a running hook keeps all that it needs",
        ),
        pytest.param(
            [*stamped(*RBAC, DONE), pod("other", "z")],
            "Job",
            "Role RoleBinding ServiceAccount",
            "",
            id="an account that a Pod uses stays with its RBAC",
        ),
        pytest.param(
            [*stamped(DONE), owned(pod("job-x"), DONE)],
            "",
            "Job",
            "",
            id="a finished Job waits for its last Pod",
        ),
        pytest.param(
            [*stamped(DONE), owned(done := pod("job-x", phase="Succeeded"), DONE), owned(CLAIM, done)],
            "",
            "",
            "Job",
            id="a Job stays if a volume would go with its Pod",
        ),
        pytest.param(
            stamped(*hooks([CLAIM], "pre-install")), "", "", "PersistentVolumeClaim", id="data stays"
        ),
        pytest.param(
            stamped(annotated(DONE, {"helm.sh/resource-policy": "keep"})),
            "",
            "",
            "Job",
            id="a kept hook stays",
        ),
        pytest.param(
            [*stamped(RBAC[1]), account("z", NAMESPACE, rule("", "pods", "get"))[2]],
            "",
            "",
            "Role",
            id="a role stays for another's binding",
        ),
        pytest.param(
            stamped(DONE, release="shop/other"), "", "", "", id="another release's hook is not looked at"
        ),
    ],
)
def test_litter(objects, removed, waiting, kept):
    graph, uninstall = graph_of(*objects), Uninstall(APP, "uid", "user", 0)
    litter = sort_leftover_hooks(graph, uninstall, left_by(graph, uninstall), {})
    groups = [node.ref for node in litter.remove], [node.ref for node in litter.waiting], litter.kept
    assert [" ".join(ref.short_kind for ref in group) for group in groups] == [removed, waiting, kept]


def test_a_listed_hook_with_anothers_stamp_counts_only_if_it_is_the_rbac_of_a_neighbour_that_has_gone():
    def left(obj, stamp):
        record = manifest("v1", "Secret", "sh.helm.release.v1.live.v1", NAMESPACE)
        record["metadata"]["labels"] = {"owner": "helm", "name": "live", "version": "1", "status": "deployed"}
        graph = graph_of(record, *stamped(obj, release=stamp))
        return bool(left_by(graph, Uninstall(APP, "uid", "user", 0, hooks=(as_hook(obj).ref,))))

    assert all(left(obj, "shop/gone") for obj in RBAC)
    assert not left(RBAC[0], "shop/live")
    assert not left(RBAC[0], "elsewhere/gone")
    assert not left(DONE, "shop/gone")


def test_a_releases_pods_are_known_by_their_owners_and_later_by_their_names():
    marks = {"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": NAMESPACE}
    web = annotated(deployment("web", NAMESPACE, pod_spec()), marks)
    replicas = owned(manifest("apps/v1", "ReplicaSet", "web-5d4", NAMESPACE), web)
    database = annotated(manifest("apps/v1", "StatefulSet", "db", NAMESPACE), marks)
    kept = annotated(
        manifest("apps/v1", "DaemonSet", "kept", NAMESPACE), marks | {"helm.sh/resource-policy": "keep"}
    )
    graph = graph_of(web, replicas, database, kept, owned(pod("web-5d4-abcde"), replicas), pod("other"))

    pods, makers = pods_of(graph, APP)

    assert [ref.name for ref in pods] == ["web-5d4-abcde"]
    uninstall = Uninstall(APP, "uid", "user", 0, pods, pod_makers=makers)
    names = ["web-5d4-zzzzz", "db-12", "db-replica-0", "web-other-zzzzz", "kept-zzzzz", "other", ""]
    assert [name for name in names if is_pod_of(uninstall, name)] == ["web-5d4-zzzzz", "db-12"]
    assert not is_going(graph, graph.get(pods[0]))
    graph.remove(Ref("Deployment.apps", NAMESPACE, "web"))
    assert is_going(graph, graph.get(pods[0]))


@pytest.mark.parametrize(
    ("holder", "namespace", "now", "orphaned"),
    [
        pytest.param("web-5d4-zzzzz_id", NAMESPACE, 100, True, id="its Pod has gone"),
        pytest.param("web-5d4-bcdfg_id", NAMESPACE, 100, False, id="its Pod is there"),
        pytest.param("web-5d4-bcdfg_id", "other", 100, False, id="its Pod is in another namespace"),
        pytest.param("web-5d4-zzzzz_id", NAMESPACE, 5, False, id="it is being renewed"),
        pytest.param("laptop_id", NAMESPACE, 100, False, id="its holder is no Pod"),
        pytest.param("web-5d4-zzzzz_id", "kube-system", 100, False, id="it is the system's"),
    ],
)
def test_orphaned_leases(holder, namespace, now, orphaned):
    spec = {
        "holderIdentity": holder,
        "renewTime": "1970-01-01T00:00:01.000000Z",
        "leaseDurationSeconds": 3600,
    }
    lease = manifest("coordination.k8s.io/v1", "Lease", "leader", namespace, spec=spec)
    assert bool(orphaned_leases([lease], graph_of(pod("web-5d4-bcdfg")), now)) == orphaned


def test_a_hook_is_orphaned_once_no_release_can_be_its_own():
    record = manifest("v1", "Secret", "sh.helm.release.v1.app.v1", NAMESPACE)
    record["metadata"]["labels"] = {"owner": "helm", "name": "app", "version": "1", "status": "deployed"}

    assert len(orphaned_hooks(graph_of(*RBAC, DONE))) == 4
    assert len(orphaned_hooks(graph_of(record, *stamped(DONE, release="shop/other")))) == 1
    assert orphaned_hooks(graph_of(record, *RBAC, *stamped(DONE))) == []
    assert orphaned_hooks(graph_of(*RBAC, RUNNING)) == []
