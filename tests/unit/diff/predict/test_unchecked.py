"""What `diff` cannot look into never passes when it is deleted, and passes when it is only upgraded."""

import pytest
import yaml

from tests.support.repositories import claim, errors, flux, git_source, named, obj, release, taking

ENFORCED = obj("Namespace", "shop", metadata={"labels": {"pruneguard.io/mode": "enforce"}})
REMOTE = {"kubeConfig": {"secretRef": {"name": "edge"}}}
BASE = "https://example.com/db.yaml?ref=v1"
CRD = obj("CustomResourceDefinition", "gears.example.com", None, "apiextensions.k8s.io/v1")


def application(path="apps/db", **metadata):
    spec = {"source": {"path": path}, "destination": {"name": "in-cluster"}}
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


TENANT = "<< inputs.tenant >>"
APP = flux(TENANT, f"./tenants/{TENANT}", postBuild=taking(VERSION="<< inputs.version >>"))
SETTINGS = obj("Route", TENANT, "shop", "example.com/v1", spec={"host": TENANT})
A, B = {"tenant": "a", "version": "1"}, {"tenant": "b", "version": "1"}


def resource_set(as_text, inputs=(A, B), resources=(APP, SETTINGS), **more):
    templates = (
        {"resourcesTemplate": yaml.safe_dump_all(resources)} if as_text else {"resources": [*resources]}
    )
    spec = {"inputs": list(inputs), **templates, **more}
    return {
        "cluster/set.yaml": obj("ResourceSet", "all", "flux-system", "fluxcd.controlplane.io/v1", spec=spec)
    }


SET_EDITS = {
    "a tenant leaves": ({"inputs": [A]}, True),
    "a tenant is renamed": ({"inputs": [A, B | {"tenant": "c"}]}, True),
    "the Kustomization leaves": ({"resources": [SETTINGS]}, True),
    "a route leaves": ({"resources": [APP]}, False),
    "a version changes": ({"inputs": [A, B | {"version": "2"}]}, False),
    "a tenant comes": ({"inputs": [{"tenant": "c"}, B, A]}, False),
}


@pytest.mark.parametrize("as_text", [False, True], ids=["resources", "resourcesTemplate"])
@pytest.mark.parametrize(("edit", "fails"), SET_EDITS.values(), ids=SET_EDITS)
def test_a_resource_set_is_unchecked_when_it_may_make_less(repo, as_text, edit, fails):
    found = repo.diff(resource_set(as_text), resource_set(as_text, **edit))

    assert errors(found) == ["unchecked ResourceSet/all"] * fails
    assert named(found["unknown"]) == ["ResourceSet/all"]


def test_an_input_that_a_condition_reads_decides_on_objects_too(repo):
    def files(enabled):
        text = f"<<- if inputs.enabled >>\n---\n{yaml.safe_dump(APP)}<<- end >>\n"
        return resource_set(True, [A | {"enabled": enabled}], resourcesTemplate=text)

    assert errors(repo.diff(files(True), files(False))) == ["unchecked ResourceSet/all"]


CLAIM_FOR_EACH_APP = f"""
<<- range $app := inputs.apps >>
<<- $name := $app.app >>
---
{yaml.safe_dump(claim("<< $name >>", "shop", spec={"size": "<< $app.size >>"}))}
<<- end >>
"""


@pytest.mark.parametrize(
    ("apps", "fails"),
    [({"a": 1}, True), ({"a": 1, "b": 2, "c": 1}, False), (None, True)],
    ids=["an app leaves", "a size grows", "the provider is removed"],
)
def test_a_provider_of_inputs_is_unchecked_when_it_gives_fewer_names(repo, apps, fails):
    def provider(sizes):
        values = {"apps": [{"app": app, "size": size} for app, size in sizes.items()]}
        kind, spec = "ResourceSetInputProvider", {"type": "Static", "defaultValues": values}
        return obj(kind, "apps", "flux-system", "fluxcd.controlplane.io/v1", spec=spec)

    [root] = resource_set(
        True, [], resourcesTemplate=CLAIM_FOR_EACH_APP, inputsFrom=[{"name": "apps"}]
    ).values()
    files = {
        "cluster/sets.yaml": flux("sets"),
        "sets/a.yaml": root,
        "cluster/apps.yaml": provider({"a": 1, "b": 1}),
    }

    found = repo.diff(files, {"cluster/apps.yaml": apps and provider(apps)})

    assert errors(found) == ["unchecked ResourceSetInputProvider/apps"] * fails


READERS = {
    "a ResourceSet": resource_set(False),
    "one with inputs from elsewhere": resource_set(True, [], inputsFrom=[{"name": "tenants"}]),
    "an Application that Flux applies": {
        "cluster/argo.yaml": flux("argo"),
        "argo/app.yaml": application("tenants/a"),
    },
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_a_claim_that_leaves_a_folder_which_is_not_followed_is_unchecked(repo, reader):
    files = reader | {
        "tenants/a/kustomization.yaml": {"resources": ["../../shared"]},
        "shared/kustomization.yaml": {"resources": ["all.yaml"]},
        "shared/all.yaml": [claim("data", "shop"), release("web")],
        "unused/all.yaml": claim("unused", "shop"),
    }

    removed = repo.diff(files, {"shared/all.yaml": release("web"), "unused/all.yaml": ""})
    upgraded = repo.diff(files, {"shared/all.yaml": [claim("data", "shop"), release("web", values={"a": 1})]})

    assert errors(removed) == ["unchecked PersistentVolumeClaim/data"]
    assert errors(upgraded) == []
    assert "may apply tenants/a, which changes" in upgraded["unknown"][0]["detail"]


def test_an_entry_folder_that_cannot_be_rendered_is_no_pass(repo):
    settings = {"resources": ["a.yaml"], "patches": [{"path": BASE}]}
    repo.commit({"cluster/kustomization.yaml": settings, "cluster/a.yaml": claim("data", "shop")})
    repo.write({"cluster/a.yaml": ""})

    result = repo.run()

    assert result.exit_code == 2
    assert f"could not be rendered: {BASE} was not fetched" in result.stderr


def test_an_entry_folder_of_argo_cd_gets_no_answer(repo):
    repo.commit({"cluster/app.yaml": application(), "apps/db/all.yaml": claim("data", "shop")})
    repo.write({"apps/db/all.yaml": ""})

    result = repo.run()

    assert (result.exit_code, result.stdout) == (2, "")
    assert "the entry cluster is Argo CD's" in result.stderr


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


def pruning_application(namespace="shop", prune=True, **source):
    spec = {"source": source, "destination": {"namespace": namespace}}
    return application() | {"spec": spec | {"syncPolicy": {"automated": {"prune": prune}}}}


def application_set(generator):
    spec = {"generators": [generator], "template": {"metadata": {"name": "{{name}}"}, "spec": {}}}
    return obj("ApplicationSet", "db", "argocd", "argoproj.io/v1alpha1", spec=spec)


def folders(*excluded):
    directories = [{"path": "apps/*"}, *({"path": path, "exclude": True} for path in excluded)]
    return application_set({"git": {"directories": directories}})


def by_id(*tenants):
    """The operator gives each input its `id`."""
    spec = {
        "inputs": [{"tenant": one} for one in tenants],
        "resources": [obj("Namespace", "<< inputs.id >>")],
    }
    return obj("ResourceSet", "db", "shop", "fluxcd.controlplane.io/v1", spec=spec)


NARROWED = {
    "another path": (pruning_application(path="a"), pruning_application(path="b"), True),
    "another chart": (pruning_application(chart="a"), pruning_application(chart="b"), True),
    "another destination": (pruning_application(chart="a"), pruning_application("b", chart="a"), True),
    "another version": (
        pruning_application(chart="a"),
        pruning_application(chart="a", targetRevision="2"),
        False,
    ),
    "another path, unpruned": (application("a"), application("b"), False),
    "a folder is excluded": (folders(), folders("apps/db"), True),
    "a folder is included again": (folders("apps/db"), folders(), False),
    "a selector comes": (
        application_set({"clusters": {}}),
        application_set({"clusters": {"selector": {"matchLabels": {"a": "b"}}}}),
        True,
    ),
    "an element goes": (
        application_set({"list": {"elements": [{"name": "a"}, {"name": "b"}]}}),
        application_set({"list": {"elements": [{"name": "a"}]}}),
        True,
    ),
    "an input with a generated name goes": (by_id("a", "b"), by_id("a"), True),
    "one comes": (by_id("a"), by_id("a", "b"), False),
}


@pytest.mark.parametrize(("before", "after", "fails"), NARROWED.values(), ids=NARROWED)
def test_an_unrendered_root_that_stays_is_unchecked_if_it_will_prune(repo, before, after, fails):
    found = repo.diff({"cluster/a.yaml": flux("app"), "app/a.yaml": before}, {"app/a.yaml": after})

    assert errors(found) == [f"unchecked {before['kind']}/db"] * fails
