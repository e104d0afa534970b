"""What is stranded, and what is left dangling."""

import pytest

from tests.support.linting import findings_on
from tests.support.repositories import claim, flux, git_source, named, obj

RBAC = "rbac.authorization.k8s.io/v1"


def blocking(found):
    pairs = ((one["dependent"], one["provider"]) for one in found["breaks"] if not one["allowedBecause"])
    return {(dependent["name"], provider["name"]) for dependent, provider in pairs}


def release(name, **spec):
    return obj("HelmRelease", name, "flux-system", "helm.toolkit.fluxcd.io/v2", spec=spec)


def operator(name):
    pod = {"serviceAccountName": name, "containers": [{"name": "main", "image": "example.com/widgets:1"}]}
    rule = {"apiGroups": ["example.com"], "resources": ["widgets", "widgets/finalizers"], "verbs": ["*"]}
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "system"}]
    return [
        obj("Deployment", name, "system", "apps/v1", spec={"template": {"spec": pod}}),
        obj("ServiceAccount", name, "system"),
        obj("ClusterRole", name, None, RBAC, rules=[rule]),
        obj(
            "ClusterRoleBinding",
            name,
            None,
            RBAC,
            roleRef={"kind": "ClusterRole", "name": name},
            subjects=subjects,
        ),
    ]


WIDGET = obj("Widget", "blue", "shop", "example.com/v1", metadata={"finalizers": ["example.com/cleanup"]})


def test_removing_an_organization_strands_the_cluster_in_its_namespace(repo):
    tenant = [
        obj("Organization", "acme", None, "security.giantswarm.io/v1alpha1"),
        obj("Cluster", "prod", "org-acme", "cluster.x-k8s.io/v1beta2", spec={}),
    ]

    found = repo.diff({"cluster/acme.yaml": flux("acme"), "acme/all.yaml": tenant}, {"cluster/acme.yaml": ""})

    assert ("prod", "prod-kubeconfig") in blocking(found)
    assert [one["name"] for one in found["breaks"][0]["path"][:3]] == ["acme", "acme", "org-acme"]
    assert named(found["loses"]) == ["Cluster/prod"]
    [strand] = (one for one in found["findings"] if one["rule"] == "strand")
    assert strand["advice"][0].startswith("Use two commits: remove Cluster org-acme/prod first")


def test_a_dashboard_is_not_taken_for_a_controller_that_git_does_not_show(repo):
    dashboard = operator("dashboard")
    group = "kustomize.toolkit.fluxcd.io"
    dashboard[2]["rules"] = [{"apiGroups": [group], "resources": ["kustomizations"], "verbs": ["patch"]}]
    files = {"cluster/all.yaml": flux("apps"), "apps/all.yaml": dashboard}

    assert blocking(repo.diff(files, {"apps/all.yaml": ""})) == set()


def test_an_operator_may_be_renamed_but_not_removed_under_its_resources(repo):
    files = {"cluster/all.yaml": [flux("apps"), *operator("widgets")], "apps/all.yaml": WIDGET}

    renamed = repo.diff(files, {"cluster/all.yaml": [flux("apps"), *operator("widgets-v2")]})
    removed = repo.diff(files, {"cluster/all.yaml": flux("apps")})

    assert (len(renamed["deletes"]), blocking(renamed), renamed["exit"]) == (4, set(), 0)
    assert (blocking(removed), removed["exit"]) == ({("blue", "widgets")}, 1)


def test_an_operator_and_its_resources_go_together_only_where_pruneguard_orders_that(repo):
    def remove_both(mode):
        shop = obj("Namespace", "shop", metadata={"labels": {"pruneguard.io/mode": mode}})
        files = {"cluster/all.yaml": [shop, flux("both")], "both/all.yaml": [WIDGET, *operator("widgets")]}
        return blocking(repo.diff(files, {"cluster/all.yaml": shop}))

    assert (remove_both("off"), remove_both("enforce")) == ({("blue", "widgets")}, set())


def test_a_webhook_goes_with_its_service_but_does_not_outlive_it(repo):
    def registration(name):
        hook = {"name": "a.example.com", "clientConfig": {"service": {"name": name, "namespace": "system"}}}
        hook["rules"] = [{"apiGroups": ["*"], "resources": ["*"], "operations": ["*"]}]
        return obj(
            "ValidatingWebhookConfiguration", name, None, "admissionregistration.k8s.io/v1", webhooks=[hook]
        )

    going = [registration("goes"), obj("Service", "goes", "system"), obj("Service", "stays", "system")]
    files = {
        "cluster/a.yaml": flux("going"),
        "cluster/b.yaml": registration("stays"),
        "going/all.yaml": going,
    }

    assert blocking(repo.diff(files, {"cluster/a.yaml": ""})) == {("stays", "stays")}


def test_a_dependency_or_a_source_dangles_unless_the_same_commit_drops_the_reference(repo):
    needing = {"dependsOn": [{"name": "base"}]}
    chart = {"spec": {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "charts"}}}
    staying = [flux("waits", "./empty", **needing), flux("releases")]

    found = repo.diff(
        {
            "cluster/all.yaml": [*staying, flux("base"), flux("mended", "./empty", **needing)],
            "base/all.yaml": [git_source("charts", "https://example.com/charts"), release("db")],
            "releases/all.yaml": [release("web", dependsOn=[{"name": "db"}]), release("own", chart=chart)],
            "empty/all.yaml": "",
            "other/all.yaml": claim("unrelated", "shop"),
        },
        {"cluster/all.yaml": [*staying, flux("mended", "./empty")]},
    )

    assert blocking(found) == {("waits", "base"), ("web", "db"), ("own", "charts")}
    assert all(one["dangling"] for one in found["breaks"])
    assert found["exit"] == 1


@pytest.mark.parametrize("finalizers", [[], ["example.com/unknown"]], ids=["plain", "with a finalizer"])
def test_lint_and_diff_agree_on_an_app_that_goes_with_its_secret(repo, finalizers):
    remote = {"kubeConfig": {"inCluster": False, "secret": {"name": "edge", "namespace": "shop"}}}
    marks = {"finalizers": ["operatorkit.giantswarm.io/app-operator-app"]}
    objects = [
        obj("App", "web", "shop", "application.giantswarm.io/v1alpha1", metadata=marks, spec=remote),
        obj("Secret", "edge", "shop", metadata={"finalizers": finalizers}),
    ]

    found = repo.diff({"cluster/all.yaml": objects}, {"cluster/all.yaml": ""})

    assert blocking(found) == {("web", "edge")}
    assert [(one.severity, one.ref.name) for one in findings_on(*objects)] == [("error", "edge")]


def test_what_stays_in_git_loses_neither_its_namespace_nor_its_claim(repo):
    pod = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    app = obj("Deployment", "app", "shop", "apps/v1", spec={"template": {"spec": pod}})
    roots, shop, data = flux("apps"), obj("Namespace", "shop"), claim("data", "shop")
    files = {"cluster/all.yaml": [roots, shop], "apps/all.yaml": [app, data]}

    assert blocking(repo.diff(files, {"apps/all.yaml": app})) == {("app", "data")}
    assert blocking(repo.diff(files, {"cluster/all.yaml": roots})) == {("app", "shop"), ("data", "shop")}
    assert blocking(repo.diff(files, {"cluster/all.yaml": roots, "apps/all.yaml": ""})) == set()


def test_a_secret_that_goes_with_an_unknown_finalizer_is_a_warning(repo):
    files = {"cluster/a.yaml": flux("both"), "both/all.yaml": [WIDGET, obj("Secret", "login", "shop")]}

    [broken] = repo.diff(files, {"cluster/a.yaml": ""})["breaks"]

    assert (broken["provider"]["name"], broken["allowedBecause"]) == ("login", "guessed")
