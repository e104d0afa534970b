"""What the chart renders, and that it stays in step with the server, the Kustomize base and the docs."""

import re
import subprocess

import pytest
import yaml

from lab.binaries import binary
from tests.support.paths import ROOT
from tests.support.rendering import CHART, NAMESPACE, by_name, helm_template, pod_of, render
from webhook import __version__
from webhook.controllers.registration import webhooks
from webhook.graph.refs import CLAIM, VOLUME, is_kubernetes_kind
from webhook.profiles.catalog import Catalog
from webhook.profiles.loading import built_in, parse_profiles
from webhook.profiles.metadata import NEVER_PROTECTED

VALUES_FILES = sorted([*CHART.glob("values-*.yaml"), *ROOT.glob("certs/values-*.yaml")])


def plural(kind):
    name, _, group = kind.lower().partition(".")
    return f"{group}/{re.sub('y$', 'ie', re.sub('s$', 'se', name))}s"


def granted(objects, verb):
    return {
        f"{group}/{resource}"
        for obj in objects.values()
        if obj["kind"] == "ClusterRole"
        for rule in obj["rules"]
        if verb in rule["verbs"] and "resourceNames" not in rule
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }


@pytest.mark.parametrize("helm", [3, 4])
@pytest.mark.parametrize("policy", ["Ignore", "Fail"])
def test_its_webhooks_are_those_that_the_server_registers_for_itself(helm, policy):
    objects = render(values={"failurePolicy": policy}, helm=helm, namespace="elsewhere")
    for kind, define in (("Validating", webhooks.validating), ("Mutating", webhooks.mutating)):
        call = {"clientConfig": {"service": {"name": "pruneguard", "namespace": "elsewhere", "port": 8443}}}
        expected = [webhook | call for webhook in define("elsewhere", policy)]
        assert objects[f"{kind}WebhookConfiguration/pruneguard"]["webhooks"] == expected


def failing_closed(**values):
    live = [webhook for obj in render(values=values).values() for webhook in obj.get("webhooks", [])]
    return [webhook for webhook in live if webhook["failurePolicy"] == "Fail"]


def test_by_default_only_protection_fails_closed_and_not_if_it_only_audits():
    assert [webhooks.route_of(webhook) for webhook in failing_closed()] == ["protect"] * 4
    assert failing_closed(auditOnly=True) == failing_closed(extraArgs=["--audit-only"]) == []
    own = webhooks.validating("own", "Ignore", audit_only=True)
    assert {webhook["failurePolicy"] for webhook in own} == {"Ignore"}


def test_protection_never_selects_its_own_namespace_or_kube_system():
    exempt = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", NAMESPACE]}
    assert all(exempt in webhook["namespaceSelector"]["matchExpressions"] for webhook in failing_closed())


def test_the_webhooks_that_fail_closed_follow_the_profiles():
    rules = [
        {"kind": ["B.x.io", "A.x.io"], "loses": "x"},
        {"kind": "C", "loses": "x"},
        {"category": "c", "loses": "x"},
    ]
    own = {"version": 1, "irreplaceable": rules}
    catalog = Catalog(parse_profiles("own", yaml.safe_dump(own | {"name": "own"}).encode()))
    registered = webhooks.validating(NAMESPACE, "Ignore", profile_kinds=catalog.added_irreplaceable_kinds)
    conditions = [webhook.get("matchConditions", []) for webhook in failing_closed(profiles={"own": own})]
    assert conditions == [
        one.get("matchConditions", []) for one in registered if one["failurePolicy"] == "Fail"
    ]

    quoted = {
        one["name"]: set(re.findall(r"'([A-Z][\w.-]*|postgresql[\w.]*)'", one["expression"]))
        for each in conditions
        for one in each
    }
    (claims,) = (rule for one in built_in() for rule in one.irreplaceable if rule.kind == (CLAIM,))
    scratch_owners = set(claims.unless[0]["metadata.ownerReferences.0.kind"])
    # A volume is cluster-scoped, and its data stays for as long as its claim does.
    kinds = catalog.irreplaceable_kinds - {VOLUME}
    assert quoted["irreplaceable"] == kinds | scratch_owners | {"Bound", "Delete", "Orphan"}
    assert quoted["label-counts"] == NEVER_PROTECTED
    expression = next(one["expression"] for one in conditions[0] if one["name"] == "irreplaceable")
    built_in_rules = [rule for one in built_in() for rule in one.irreplaceable]
    suffixes = tuple(re.findall(r"'(\.[\w.]+)'", expression))
    assert [group for rule in built_in_rules for group in rule.group if not group.endswith(suffixes)] == []
    (apps,) = (rule for rule in built_in_rules if rule.kind == ("App.application.giantswarm.io",))
    (charts,) = re.findall(r"'(\^.*\$)'", expression)
    assert all(re.match(charts, name) for name in apps.when[0]["spec.name"])


def test_the_kinds_that_hold_data_are_read_however_narrow_the_rights_are():
    narrow = granted(render(values={"rbac": {"read": {"apiGroups": []}}}), "watch")
    groups = {kind.partition(".")[2] for kind in Catalog().irreplaceable_kinds}
    # Whoever narrows the rights names the groups of the ecosystems whose needs are to count.
    assert {one for one in groups if f"{one}/*" not in narrow} == {
        "",
        "application.giantswarm.io",
        "cluster.x-k8s.io",
    }


def test_the_chart_registers_only_roots_of_the_built_in_profiles():
    """The server registers the other namespaced roots, as it does those of a user's profile."""
    assert webhooks.built_in_roots()
    assert webhooks.built_in_roots() <= set(map(plural, Catalog().root_kinds))


def test_a_built_in_root_is_left_out_of_the_webhook_for_labelled_namespaces():
    by_webhook = {webhook["name"]: webhook for webhook in webhooks.validating("own", "Fail")}
    (condition,) = by_webhook[webhooks.LABELLED_DELETE]["matchConditions"]
    assert [root for root in webhooks.built_in_roots() if f"'{root}'" not in condition["expression"]] == []


def test_the_delete_role_covers_every_provider_of_the_built_in_profiles():
    uses = [use for profile in built_in() for use in (*profile.needs, *profile.uses)]
    named = [use.provider for use in uses if not use.provider.nearest_group]
    providers = {plural(kind) for provider in named for kind in provider.kind if "{" not in kind}
    # A CSIDriver only says which controller serves a volume, and is never held.
    assert providers - granted(render(), "delete") == {"storage.k8s.io/csidrivers"}


def test_it_may_never_delete_a_volume_or_a_cluster_nor_change_anything_that_no_policy_narrows():
    objects = render()
    assert not {"/persistentvolumes", "cluster.x-k8s.io/clusters"} & granted(objects, "delete")
    assert not any("*" in resource for resource in granted(objects, "delete"))
    assert granted(objects, "update") | granted(objects, "patch") == {
        "/events",
        "/persistentvolumes",
        "batch/jobs",
        "helm.toolkit.fluxcd.io/helmreleases",
        "helm.toolkit.fluxcd.io/helmreleases/status",
        "kustomize.toolkit.fluxcd.io/kustomizations",
        "kustomize.toolkit.fluxcd.io/kustomizations/status",
        "argoproj.io/applications",
        "argoproj.io/applicationsets",
    }
    assert not granted(objects, "*")


@pytest.mark.parametrize(
    ("rbac", "left"),
    [
        ({"flux": {"enabled": False}, "argocd": {"enabled": False}}, {"/persistentvolumes", "batch/jobs"}),
        ({"readOnly": True}, set()),
    ],
)
def test_the_right_to_patch_a_deployers_objects_can_be_left_out(rbac, left):
    assert granted(render(values={"rbac": rbac}), "patch") == {"/events", *left}


def test_the_right_to_delete_can_be_left_out():
    assert granted(render(values={"rbac": {"delete": {"enabled": False}}}), "delete") == set()


def test_the_server_is_told_which_rights_it_lacks():
    def flags(**values):
        return set(pod_of(render(values=values))["containers"][0]["args"])

    assert flags(rbac={"delete": {"onlyEnforced": True}}) - flags() == {"--defer-only-enforced"}
    assert flags(monitoring={"policyReports": False}) - flags() == {"--no-policy-reports"}
    assert "wgpolicyk8s.io/policyreports" in granted(render(), "create")
    assert "wgpolicyk8s.io/policyreports" not in granted(
        render(values={"monitoring": {"policyReports": False}}), "create"
    )


def test_reading_reaches_no_subresource_of_a_pod_or_a_node():
    assert "*/*" in granted(render(), "list")
    assert not {"*/*", "/*"} & granted(render(), "get")


def test_reading_can_be_narrowed_to_some_groups():
    readable = granted(render(values={"rbac": {"read": {"apiGroups": ["cluster.x-k8s.io"]}}}), "list")
    assert "cluster.x-k8s.io/*" in readable
    assert not {"*/*", "/*"} & readable


def test_narrowed_reading_still_covers_kubernetes_own_essential_kinds():
    """Otherwise they would be stale for ever: each delete would get a warning, and an alert would fire."""
    objects = render(values={"rbac": {"read": {"apiGroups": []}}})
    readable = granted(objects, "list") & granted(objects, "watch")
    essential = {plural(kind) for kind in Catalog().essential_kinds if is_kubernetes_kind(kind)}
    essential = {one for one in essential if not one.startswith(("gateway.", "snapshot."))}  # these are CRDs
    assert "storage.k8s.io/storageclasses" in essential
    assert {one for one in essential if not {one, f"{one.partition('/')[0]}/*"} & readable} == set()


def test_the_kustomize_base_is_the_chart_with_its_default_values():
    command = [binary("kustomize"), "build", ROOT / "deploy" / "kustomize"]
    built = by_name(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert built.pop(f"Namespace/{NAMESPACE}")
    assert built == render("--no-hooks"), "run deploy/kustomize/render.sh"


def test_the_flux_example_names_this_chart_and_gives_it_valid_values():
    example = by_name((ROOT / "deploy" / "flux" / "pruneguard.yaml").read_text())
    release = example["HelmRelease/pruneguard"]["spec"]
    assert ROOT / release["chart"]["spec"]["chart"] == CHART
    assert "--audit-only" in pod_of(render(values=release["values"]))["containers"][0]["args"]


def test_its_version_is_the_packages():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


@pytest.mark.parametrize("file", VALUES_FILES, ids=lambda file: file.name)
def test_each_file_of_values_passes_a_strict_lint_and_changes_something(file):
    command = [binary("helm3"), "lint", "--strict", "--kube-version", "1.30.0", CHART, "--values", file]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert render("--values", file) != render()


def test_the_port_is_the_same_from_the_webhook_to_the_server():
    objects = render("--values", CHART / "values-gke.yaml")
    (container,) = pod_of(objects)["containers"]
    (webhook,) = objects["MutatingWebhookConfiguration/pruneguard"]["webhooks"]
    assert "--listen=[$(POD_IP)]:10250" in container["args"]
    assert container["ports"][0]["containerPort"] == 10250
    assert objects["Service/pruneguard"]["spec"]["ports"][0]["port"] == 10250
    assert webhook["clientConfig"]["service"]["port"] == 10250


def test_a_digest_wins_over_the_tag():
    image = {"repository": "example.com/pg", "tag": "1", "digest": f"sha256:{'0' * 64}"}
    assert (
        pod_of(render(values={"image": image}))["containers"][0]["image"]
        == f"example.com/pg@{image['digest']}"
    )


def test_a_namespace_whose_name_reads_as_a_number_stays_a_string():
    objects = render(namespace="123", values={"tls": {"source": "certManager"}})
    assert {obj["metadata"].get("namespace", "123") for obj in objects.values()} == {"123"}
    assert ": 123" not in str(objects)


def test_a_profile_in_the_values_arrives_whole_and_restarts_nothing():
    need = {
        "kind": "A.example.com",
        "provider": {"kind": "Secret", "name": "{spec.x}"},
        "reason": "it: {{ 'needs'",
    }
    objects = render(values={"profiles": {"mine": {"version": 1, "needs": [need]}}})
    (profile,) = parse_profiles(
        "mine", objects["ConfigMap/pruneguard-profiles"]["data"]["mine.yaml"].encode()
    )
    assert (profile.name, profile.needs[0].reason) == ("mine", need["reason"])
    assert pod_of(objects) == pod_of(render())


@pytest.mark.parametrize(
    ("values", "named"),
    [
        pytest.param({"failurePolicy": "fail"}, "failurePolicy", id="a policy in the wrong case"),
        pytest.param({"auditonly": True}, "auditonly", id="a misspelt key"),
        pytest.param({"auditOnly": "false"}, "auditOnly", id="a string, which would count as true"),
        pytest.param({"port": 443}, "port", id="a port that only root can bind"),
        pytest.param({"tls": {"source": "ca"}}, "tls.caSecret", id="a CA with no Secret"),
        pytest.param({"tls": {"caSecret": "mine"}}, "tls.source", id="a CA that would be ignored"),
        pytest.param(
            {"tls": {"issuerRef": {"name": "x"}}}, "tls.source", id="an issuer that would be ignored"
        ),
        pytest.param({"profiles": {"../x": {}}}, "../x", id="a profile whose name is a path"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, named):
    result = helm_template(values=values)
    assert result.returncode == 1
    assert named in result.stderr


def test_the_docs_give_every_value():
    def paths(values, prefix=""):
        for key, value in values.items():
            is_group = key in (
                "image",
                "tls",
                "rbac",
                "read",
                "delete",
                "flux",
                "argocd",
                "monitoring",
                "networkPolicy",
            )
            yield from paths(value, f"{prefix}{key}.") if is_group else [prefix + key]

    docs = (ROOT / "docs" / "configuration.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [path for path in paths(values) if f"`{path}`" not in docs] == []


def test_the_network_policy_selects_every_pod_and_admits_only_the_api_server_and_the_given_peers():
    prometheus = {"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}
    values = {"enabled": True, "apiServerCIDRs": ["10.0.0.0/28"], "extraFrom": [prometheus]}
    objects, api_server = render(values={"networkPolicy": values}), {"ipBlock": {"cidr": "10.0.0.0/28"}}
    spec = objects["NetworkPolicy/pruneguard"]["spec"]
    templates = (obj["spec"]["template"] for obj in objects.values() if "template" in obj.get("spec", {}))
    (selector,) = spec["podSelector"]["matchExpressions"]
    assert {one["metadata"]["labels"][selector["key"]] for one in templates} == set(selector["values"])
    assert spec["ingress"] == [
        {"from": [api_server, prometheus], "ports": [{"port": 8443, "protocol": "TCP"}]}
    ]
    assert spec["egress"] == [{"to": [api_server]}]
    assert "apiServerCIDRs" in helm_template(values={"networkPolicy": {"enabled": True}}).stderr
