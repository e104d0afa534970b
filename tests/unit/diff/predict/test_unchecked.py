"""What `diff` cannot look into never passes when it is deleted, and passes when it is only upgraded."""

import pytest

from tests.support.repositories import claim, errors, flux, git_source, named, obj, release, taking

ENFORCED = obj("Namespace", "shop", metadata={"labels": {"pruneguard.io/mode": "enforce"}})
REMOTE = {"kubeConfig": {"secretRef": {"name": "edge"}}}
BASE = "https://example.com/db.yaml?ref=v1"
CRD = obj("CustomResourceDefinition", "gears.example.com", None, "apiextensions.k8s.io/v1")


def application(**metadata):
    spec = {
        "source": {"repoURL": "https://example.com/other", "path": "db"},
        "destination": {"name": "in-cluster"},
    }
    return obj("Application", "db", "argocd", "argoproj.io/v1alpha1", metadata=metadata, spec=spec)


ROOTS = {
    "a release": (release("db"), True),
    "a release in another cluster": (release("db", **REMOTE), True),
    "a suspended release, which is not uninstalled": (release("db", suspend=True), False),
    "another installer's chart": (
        obj("HelmChart", "db", "shop", "helm.cattle.io/v1", spec={"chart": "db"}),
        True,
    ),
    "Flux's source of a chart": (
        obj("HelmChart", "db", "shop", "source.toolkit.fluxcd.io/v1", spec={"chart": "db"}),
        False,
    ),
    "a Namespace": (obj("Namespace", "shop"), True),
    "a Crossplane package": (obj("Configuration", "apis", None, "pkg.crossplane.io/v1"), True),
    "a CRD": (CRD, True),
    "a Capsule tenant": (obj("Tenant", "oil", None, "capsule.clastix.io/v1beta2"), True),
    "a Kustomization of another source": (flux("far", source="other"), True),
    "one that leaves its objects": (flux("far", source="other", prune=False), False),
    "one with a remote base": (flux("based"), True),
    "one that lacks only a generator's data": (flux("dashboards"), False),
    "an Application": (application(finalizers=["resources-finalizer.argocd.argoproj.io"]), True),
    "one without the finalizer": (application(), False),
}


@pytest.mark.parametrize(("root", "fails"), ROOTS.values(), ids=ROOTS)
def test_a_deleted_root_is_unchecked_if_it_takes_what_git_does_not_show(repo, root, fails):
    files = {
        "cluster/app.yaml": flux("app"),
        "app/all.yaml": root,
        "based/kustomization.yaml": {"resources": [BASE]},
        "dashboards/kustomization.yaml": {
            "resources": ["a.yaml"],
            "configMapGenerator": [{"name": "a", "files": [f"a={BASE}"]}],
        },
        "dashboards/a.yaml": obj("Service", "a", "shop"),
    }

    found = repo.diff(files, {"app/all.yaml": ""})

    assert errors(found) == [f"unchecked {root['kind']}/{root['metadata']['name']}"] * fails
    assert len(found["unchecked"]) == fails


@pytest.mark.parametrize("spec", [{}, REMOTE], ids=["here", "in another cluster"])
@pytest.mark.parametrize(("edit", "fails"), [({"releaseName": "new"}, True), ({"values": {"a": 1}}, False)])
def test_a_release_is_unchecked_when_reinstalled_and_unknown_when_upgraded(repo, spec, edit, fails):
    found = repo.diff(
        {"cluster/a.yaml": release("db", **spec)}, {"cluster/a.yaml": release("db", **spec | edit)}
    )

    assert errors(found) == ["unchecked HelmRelease/db"] * fails
    assert named(found["unknown"]) == ["HelmRelease/db"]
    assert "nothing" not in repo.run().stdout


@pytest.mark.parametrize(
    ("moving", "fails"), [(release("db"), True), (ENFORCED, False)], ids=["release", "space"]
)
def test_enforce_mode_vouches_for_a_moving_namespace_but_for_no_chart(repo, moving, fails):
    staying = [flux("old"), flux("new"), *([ENFORCED] if fails else [])]

    found = repo.diff(
        {"cluster/all.yaml": staying, "old/a.yaml": moving, "new/a.yaml": ""},
        {"old/a.yaml": "", "new/a.yaml": moving},
    )

    assert errors(found) == ["unchecked HelmRelease/db"] * fails


@pytest.mark.parametrize(
    ("resources", "fails"), [([], True), ([BASE.replace("v1", "v2")], False)], ids=["removed", "upgraded"]
)
def test_a_remote_base_is_unchecked_when_it_is_removed(repo, resources, fails):
    files = {"cluster/app.yaml": flux("app"), "app/a.yaml": obj("ConfigMap", "a", "shop")}

    found = repo.diff(
        files | {"app/kustomization.yaml": {"resources": ["a.yaml", BASE]}},
        {"app/kustomization.yaml": {"resources": ["a.yaml", *resources]}},
    )

    assert errors(found) == ["unchecked Kustomization/app"] * fails


def test_a_kustomization_of_another_source_is_unchecked_when_its_objects_get_other_names(repo):
    def files(**spec):
        return {"cluster/all.yaml": [flux("app"), flux("far", source="other", **spec)], "app/a.yaml": ""}

    assert errors(repo.diff(files(), files(targetNamespace="new"))) == ["unchecked Kustomization/far"]
    assert errors(repo.diff(files(), files(interval="1m"))) == []


@pytest.mark.parametrize(("kind", "fails"), [("PersistentVolumeClaim", True), ("ConfigMap", False)])
def test_a_mistyped_variable_that_renames_a_claim_is_an_error(repo, kind, fails):
    files = {"cluster/app.yaml": flux("app", postBuild=taking(APP="web"))}

    found = repo.diff(
        files | {"app/a.yaml": obj(kind, "data${APP}", "shop")},
        {"app/a.yaml": obj(kind, "data${APPP}", "shop")},
    )

    assert errors(found) == [f"unchecked {kind}/dataweb"] * fails
    assert "${APPP}, which nothing sets" in found["unknown"][0]["detail"]


@pytest.mark.parametrize("patches", [{"patches": [{"path": BASE}]}, {"patchesStrategicMerge": [BASE]}])
def test_a_patch_at_a_url_is_unknown_and_hides_no_loss(repo, patches):
    files = {"cluster/kustomization.yaml": {"resources": ["a.yaml"]} | patches}

    found = repo.diff(files | {"cluster/a.yaml": claim("data", "shop")}, {"cluster/a.yaml": ""})

    assert errors(found) == ["loss PersistentVolumeClaim/data"]
    assert [one["detail"] for one in found["unknown"]] == [f"{BASE} was not fetched"]


def test_an_entry_folder_that_cannot_be_rendered_is_no_pass(repo):
    settings = {"resources": ["a.yaml"], "replacements": [{"path": BASE}]}
    repo.commit({"cluster/kustomization.yaml": settings, "cluster/a.yaml": claim("data", "shop")})
    repo.write({"cluster/a.yaml": ""})

    result = repo.run()

    assert result.exit_code == 2
    assert f"could not be rendered: {BASE} was not fetched" in result.stderr


@pytest.mark.parametrize(
    ("origin", "ref", "status"),
    [
        ("https://example.com/org/fleet", {"branch": "main"}, 1),
        ("git@example.com:Org/fleet.git", {}, 1),
        ("https://example.com/org/fleet", {"tag": "v1"}, 2),
        ("https://example.com/org/fork", {}, 2),
    ],
)
def test_a_source_with_the_url_of_origin_is_this_repository_and_no_app_is_no_pass(repo, origin, ref, status):
    source = git_source("fleet", "ssh://git@example.com:22/org/fleet", ref=ref)
    repo.git("remote", "add", "origin", origin)
    repo.commit({"cluster/all.yaml": [source, flux("app", source="fleet")], "app/a.yaml": claim("a", "shop")})
    repo.write({"app/a.yaml": ""})

    result = repo.run()

    assert result.exit_code == status
    assert ("name it with --source" in result.stderr) == (status == 2)
    assert errors(repo.report("--source", "flux-system/fleet")) == ["loss PersistentVolumeClaim/a"]


def test_a_claim_that_the_ignore_rules_leave_out_is_lost(repo):
    files = {"cluster/apps.yaml": flux("apps"), "apps/db/a.yaml": claim("db", "shop")}

    found = repo.diff(
        files | {"apps/web/a.yaml": claim("web", "shop")}, {".sourceignore": "/*\n!/cluster/\n!/apps/web/\n"}
    )

    assert errors(found) == ["loss PersistentVolumeClaim/db"]
