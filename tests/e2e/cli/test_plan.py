"""`plan` tells what the webhook would do, with the user's own rights."""

import asyncio
from functools import partial

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios import references
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.helm.chartparts import RBAC, manifest
from lab.scenarios.operators import any_operator
from lab.scenarios.operators.guarded_operator import guarded
from lab.wait import wait_for
from tests.support.cli import kind_and_name, pruneguard, release_target, report, target
from webhook.cli.options import DEFAULT_OWN_NAMESPACE, Source
from webhook.cli.snapshot import Snapshot, connect
from webhook.graph.refs import RELEASE
from webhook.planning.plan import Plan
from webhook.profiles.catalog import Catalog


@pytest.fixture(scope="module")
def unlabelled(lab):
    return cluster_prune(lab)


def test_plan_refuses_the_prune_whatever_the_labels(lab, unlabelled):
    name, namespace = unlabelled.root["metadata"]["name"], unlabelled.cluster.namespace

    text = pruneguard(lab, "plan", f"ks/{name}", "-n", "flux-system")
    found = report(lab, "plan", "kustomizations", name, "-n", "flux-system")

    assert (text.exit_code, found["exit"], found["verdict"], found["partial"]) == (1, 1, "deny", [])
    assert (
        f"Cluster {namespace}/prod (3 Machines, 1 MachinePool) needs Secret {namespace}/prod-kube"
        in text.stdout
    )
    assert "\x1b" not in text.stdout
    assert [(step["step"], kind_and_name(step["delete"])) for step in found["steps"]] == [
        (1, "Cluster/prod"),
        (2, f"Kustomization/{name}"),
    ]
    assert [kind_and_name(ref) for ref in found["suspend"]] == [f"Kustomization/{name}"]
    assert sum(one["object"]["kind"] == "Machine" for one in found["takes"]) == 3


def test_a_user_who_may_list_one_namespace_gets_a_partial_answer_and_one_line_elsewhere(lab, unlabelled):
    namespace = unlabelled.cluster.namespace
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}]
    lab.api.create(
        manifest(f"{RBAC}/v1", "RoleBinding", "tenant", namespace, roleRef=role, subjects=subjects)
    )
    kubeconfig = lab.kubeconfig_for(lab.token(namespace, "default"), namespace)
    ask = partial(pruneguard, lab, "plan", kubeconfig=kubeconfig)
    wait_for(lambda: ask("sa/default").exit_code == 0, "the binding to count")

    own, other = ask("secret/prod-ca"), ask(*target(unlabelled.root))

    assert own.exit_code == 1
    assert f"pruneguard teardown cluster/prod -n {namespace}" in own.stdout
    assert f"could be listed only in namespace {namespace}" in own.stdout
    assert (other.exit_code, other.stdout, other.stderr.count("\n")) == (2, "", 1)
    assert "forbidden" in other.stderr


@pytest.mark.parametrize("command", ["plan", "why", "teardown"])
def test_no_such_object_is_one_line(lab, command):
    result = pruneguard(lab, command, "release/absent", "-n", "kube-public")

    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == "pruneguard: Helm release kube-public/absent does not exist\n"


async def _snapshot(lab):
    source = Source(lab.kubeconfig, None, None, None, DEFAULT_OWN_NAMESPACE)
    async with connect(source) as api:
        return await Snapshot.take(api, source, Catalog())


def _disagreements(lab, namespaces, roots):
    """Over everything in those namespaces, and in the cascades of them, their releases and the roots."""
    snapshot = asyncio.run(_snapshot(lab))
    view, graph = snapshot.view(enforce_all=True), snapshot.graph
    uids = {lab.api.require(*address(root))["metadata"]["uid"] for root in roots}
    starts = [
        node
        for node in graph.everything()
        if node.uid in uids or (node.ref.namespace or node.ref.name) in namespaces
    ]
    nodes = {ref: node for start in starts for ref, node in Plan(view, start).verdict.cascade.nodes.items()}
    planned, differing = [], {}
    for ref, node in nodes.items():
        if ref.kind != RELEASE:
            obj = manifest(graph.kinds[ref.kind].api_version, ref.short_kind, ref.name, ref.namespace)
            planned.append(Plan(view, node).verdict.outcome.value)
            if (answer := verdicts.ask(lab, obj)).verdict != planned[-1]:
                differing[str(ref)] = (planned[-1], answer.verdict, answer.text)
    return planned, differing


def test_plan_agrees_with_the_webhook_on_every_object_of_several_scenarios(lab, guard):
    with (
        guarded(
            any_operator.set_up(lab, 4, "enforce", resources="elsewhere", count=1, config=True)
        ) as operator,
        any_operator.set_up(lab, 4, "enforce", count=1) as with_its_resource,
    ):
        prune = cluster_prune(lab, "enforce", made_by="HelmRelease", provider="hetzner")
        home = lab.namespace("references", "enforce")
        references.remote_kustomization(lab, home)
        references.remote_app(lab, home)
        references.impersonating_kustomization(lab, home)
        references.argo_application(lab, home)
        namespaces = {
            home,
            operator.resource_namespace,
            operator.namespace,
            guarded(with_its_resource).namespace,
        }
        verdicts.wait_for_verdict(lab, operator.part("Secret"), "warn")

        planned, differing = _disagreements(lab, namespaces, [prune.root])

        assert differing == {}
        assert min(map(planned.count, ("allow", "warn", "deny"))) >= 5
        for release, verdict in ((operator, "deny"), (with_its_resource, "defer")):
            found = report(lab, "plan", *release_target(release))
            uninstall = release.uninstall(check=False)
            assert (found["verdict"], found["exit"]) == (verdict, uninstall.returncode)
            assert ("pruneguard deletes it later" in uninstall.stderr) == (verdict == "defer")
