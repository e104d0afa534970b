"""Preflight finds what keeps a hook from working, and raises no false error."""

import pytest

from lab.scenarios.helm.chart import RENDERED, rendered
from lab.scenarios.helm.chartparts import account, annotated, crd, hook, manifest, rule
from tests.support.charts import NAMESPACE, as_hook, graph_of, hook_job, hooks
from webhook.deployers.helm.chart import Chart
from webhook.hooks.preflight.checks import check_chart
from webhook.hooks.preflight.rules import RULES
from webhook.hooks.preflight.startup import refusal

CLEAN = "before-hook-creation,hook-succeeded"
ACCOUNT, ROLE, BINDING = RBAC = account("z", NAMESPACE, rule("", "pods", "get"))
SECRET = manifest("v1", "Secret", "token", NAMESPACE)


def preflight(manifests, namespace, live=None):
    return check_chart(Chart.of(manifests, namespace, live.kinds if live is not None else {}), live)


def job(events, user="z", **options):
    return hook_job("job", events, user, **{"policy": CLEAN, **options})


def found(manifests, live=None):
    findings = preflight(manifests, NAMESPACE, live)
    assert {finding.rule for finding in findings} <= RULES.keys()
    return sorted({f"{finding.severity} {finding.rule}" for finding in findings})


def bound_to(role):
    return BINDING | {"roleRef": {"kind": "ClusterRole", "name": role}}


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        pytest.param(
            [*hooks(RBAC, "pre-delete", weight=-1), job("pre-delete")], [], id="a sound hook has no finding"
        ),
        pytest.param([job("pre-delete", "default")], [], id="the default account is always there"),
        pytest.param(
            [job("pre-delete")], ["warning hook-need-missing"], id="an account may come from outside"
        ),
        pytest.param(
            [ACCOUNT, job("pre-install")],
            ["error hook-need-late"],
            id="a regular account comes after pre-install",
        ),
        pytest.param(
            [ACCOUNT, job("post-install,pre-upgrade")], [], id="a regular account is there after the install"
        ),
        pytest.param(
            [SECRET, job("post-delete", "default", mounts=[SECRET])],
            ["error hook-need-gone"],
            id="a regular Secret has gone by post-delete",
        ),
        pytest.param(
            [annotated(ACCOUNT, {"helm.sh/resource-policy": "keep"}), job("post-delete")],
            [],
            id="a kept account outlives the uninstall",
        ),
        pytest.param(
            [*hooks([ACCOUNT], "post-delete", weight=-1), ROLE, BINDING, job("post-delete")],
            ["warning hook-need-gone"],
            id="regular RBAC has gone by post-delete",
        ),
        pytest.param(
            [*hooks([ACCOUNT], "pre-install"), job("post-delete")],
            [],
            id="an install hook that Helm never deletes is still there",
        ),
        pytest.param(
            [*hooks([ACCOUNT], "pre-install", policy=CLEAN), job("pre-delete")],
            ["error hook-need-gone"],
            id="an install hook with hook-succeeded has gone",
        ),
        pytest.param(
            [*hooks([ACCOUNT], "pre-upgrade"), job("pre-delete")],
            ["warning hook-need-missing"],
            id="an upgrade may never have happened",
        ),
        pytest.param(
            [*hooks([ACCOUNT], "pre-install"), job("pre-install")],
            ["error hook-order"],
            id="at equal weights the name decides",
        ),
        pytest.param(
            [*hooks([ACCOUNT], "pre-install"), hook_job("z", "pre-install", "z", policy=CLEAN)],
            [],
            id="at equal names the account comes first",
        ),
        pytest.param(
            [*hooks([ACCOUNT], "test", weight=-1), *hooks([ROLE, BINDING], "test"), job("test")],
            ["warning hook-order"],
            id="late RBAC may not be needed",
        ),
        pytest.param(
            [ACCOUNT, job("pre-delete")],
            ["warning hook-not-repeatable"],
            id="a pre-delete hook shares a regular account",
        ),
        pytest.param(
            [job("post-install", "default", policy=None)],
            ["warning hook-no-ttl"],
            id="a Job that nothing deletes needs a TTL",
        ),
        pytest.param(
            [job("post-install", "default", policy="hook-succeeded")],
            ["warning hook-delete-policy"],
            id="an explicit policy drops the default",
        ),
        pytest.param(
            hooks([SECRET], "pre-install", policy="hook-failed"),
            [],
            id="a Secret may do without before-hook-creation",
        ),
        pytest.param([ACCOUNT, BINDING], ["warning binding-role-missing"], id="a role may come from outside"),
        pytest.param(
            [bound_to("view"), bound_to("system:auth-delegator")], [], id="default roles are not dangling"
        ),
        pytest.param(
            hooks([ROLE, BINDING], "pre-delete"),
            ["warning binding-account-missing"],
            id="a hook binding binds nobody",
        ),
        pytest.param(
            hooks([ROLE, BINDING | {"subjects": [{"kind": "ServiceAccount", "name": ""}]}], "pre-delete"),
            ["error binding-invalid"],
            id="the API server rejects a subject with no name",
        ),
        pytest.param([bound_to(None)], ["error binding-invalid"], id="and a role with none"),
        pytest.param(
            [
                bound_to("view")
                | {"kind": "ClusterRoleBinding", "subjects": [{"kind": "ServiceAccount", "name": "z"}]}
            ],
            ["error binding-invalid"],
            id="and a cluster-wide binding of an account with no namespace",
        ),
        pytest.param(
            [ACCOUNT, bound_to("edit"), job("test", script="kubectl delete pod a")],
            [],
            id="a role that is not known may cover the command",
        ),
        pytest.param(
            [{"kind": 3, "metadata": []}, {}, job("x,,", script="'")],
            [],
            id="malformed objects are passed over",
        ),
    ],
)
def test_findings_without_a_cluster(manifests, expected):
    assert found(manifests) == expected


def test_a_cluster_settles_what_comes_from_outside():
    manifests = [job("pre-delete", script="kubectl get pod a")]
    assert found(manifests, graph_of()) == ["error hook-need-missing", "error hook-verbs"]
    assert found(manifests, graph_of(ACCOUNT, BINDING)) == ["error hook-verbs"]
    assert found(manifests, graph_of(*RBAC)) == []
    assert found([BINDING], graph_of()) == ["error binding-role-missing"]


def test_the_fix_for_a_late_account_is_a_weight_above_all_that_the_hook_needs():
    manifests = [*hooks([ACCOUNT], "pre-install", weight=2), *hooks([ROLE, BINDING], "pre-install", weight=7)]
    fixes = {finding.fix for finding in preflight([*manifests, job("pre-install")], NAMESPACE)}
    assert fixes == {'Set helm.sh/hook-weight: "8" on the Job.'}
    assert found([*manifests, job("pre-install", weight=8)]) == []


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param("kubectl delete po a", "error list, watch pods in shop", id="delete waits"),
        pytest.param("kubectl delete pod/a --wait=false", "", id="delete need not wait"),
        pytest.param(
            "kubectl delete pods -l a=b --wait=false", "error list pods in shop", id="a selector lists"
        ),
        pytest.param(
            "kubectl -n other get pod a", "error get pods in other", id="a Role ends at its namespace"
        ),
        pytest.param(
            "kubectl get pod a -nshop -o name 2>/dev/null | cat",
            "",
            id="flags and redirections are not names",
        ),
        pytest.param("kubectl get node a", "error get nodes", id="a Role does not cover the cluster"),
        pytest.param(
            "# first\n/bin/kubectl get \\\n deploy.apps a # why\necho",
            "error get deployments (apps) in shop",
            id="comments and continuations are read as the shell does",
        ),
        pytest.param("kubectl label pod a b=c", "error patch pods in shop", id="label patches"),
        pytest.param(
            "kubectl get widgets", "error list widgets (example.com) in shop", id="the chart's CRDs are known"
        ),
        pytest.param("kubectl get secret named", "", id="a rule may list the name"),
        pytest.param(
            "kubectl get secret other", "error get secrets in shop", id="a rule may list other names"
        ),
        pytest.param(
            'kubectl get secret "$NAME" -n $(cat /ns)', "", id="a variable may hold what is permitted"
        ),
        pytest.param("kubectl get node a || true", "warning get nodes", id="a failure may be expected"),
        pytest.param(
            "if kubectl get node a; then echo; fi",
            "warning get nodes",
            id="a condition may be expected to fail",
        ),
        pytest.param("echo kubectl get node a", "", id="an echo runs nothing"),
        pytest.param("cat <<E\nkubectl get node a\nE", "", id="a here-document runs nothing"),
        pytest.param("kubectl --kubeconfig /remote get node a", "", id="another cluster has other RBAC"),
        pytest.param(
            "kubectl delete -f /manifests; kubectl get gadgets", "", id="what cannot be read is not judged"
        ),
    ],
)
def test_kubectl_commands_are_held_against_the_accounts_rules(script, expected):
    rules = rule("", "pods", "get", "delete"), rule("", "secrets", "get") | {"resourceNames": ["named"]}
    manifests = [crd("Widget", "example.com"), *account("z", NAMESPACE, *rules), job("test", script=script)]
    findings = preflight(manifests, NAMESPACE)
    assert (
        "".join(f"{one.severity} {one.message.partition('may not ')[2][:-1]}" for one in findings) == expected
    )


@pytest.mark.parametrize(
    ("others", "hook", "status", "expected"),
    [
        pytest.param(
            [ACCOUNT],
            job("pre-delete"),
            "uninstalling",
            "has been deleted",
            id="an earlier attempt deleted its account",
        ),
        pytest.param(
            [hook(ACCOUNT, "pre-delete", weight=-1)],
            job("pre-delete"),
            "uninstalling",
            "Uninstall again",
            id="the order was corrected after the uninstall had begun",
        ),
        pytest.param(
            [ACCOUNT],
            job("pre-install"),
            "pending-install",
            "only afterwards",
            id="its account is not installed yet",
        ),
        pytest.param(
            [],
            job("pre-install"),
            "pending-install",
            "neither the release nor",
            id="nobody creates its account",
        ),
        pytest.param(
            [], job("post-install"), "pending-install", "", id="a new workload may create its account"
        ),
        pytest.param(
            [manifest("a.io/v1", "Identity", "z")],
            job("pre-upgrade"),
            "pending-upgrade",
            "",
            id="an operator may create its account",
        ),
        pytest.param(
            [],
            job("pre-install", "default", mounts=[SECRET]),
            "pending-install",
            "",
            id="a controller may write its Secret",
        ),
        pytest.param(
            [],
            job("pre-delete", "default", mounts=[SECRET]),
            "uninstalling",
            "--no-hooks",
            id="nobody writes a Secret for an uninstall",
        ),
        pytest.param(
            [hook(manifest("example.com/v1", "ExternalSecret", "login"), "pre-delete", weight=-5)],
            job("pre-delete", "default", mounts=[SECRET]),
            "uninstalling",
            "",
            id="unless an earlier hook asks a controller to",
        ),
    ],
)
def test_only_a_hook_that_provably_cannot_start_is_refused(others, hook, status, expected):
    chart, running = Chart.of([*others, hook], NAMESPACE, {}), as_hook(hook)
    message = refusal(chart, running, status, running.start_needs, "helm uninstall --no-hooks")
    assert expected in message
    assert bool(message) == bool(expected)


@pytest.mark.skipif(not RENDERED.is_dir(), reason=f"no upstream charts in {RENDERED}")
@pytest.mark.parametrize(
    ("chart", "namespace", "expected"),
    [
        (
            "interlink-missing-account",
            "interlink",
            {"hook-verbs", "hook-not-repeatable", "hook-delete-policy"},
        ),
        ("interlink-missing-verbs", "interlink", {"hook-verbs"}),
        ("interlink-fixed", "interlink", set()),
        ("pixie", "pl", {"binding-role-missing", "hook-not-repeatable", "hook-delete-policy"}),
        ("stackstorm", "stackstorm", {"hook-no-ttl", "hook-delete-policy"}),
        ("policy-controller", "cosign-system", set()),
    ],
)
def test_upstream_charts_show_their_known_defects(chart, namespace, expected):
    assert {finding.rule for finding in preflight(rendered(chart), namespace)} == expected
