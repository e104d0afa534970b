"""What `diff` says of Argo CD's Applications and ApplicationSets."""

import pytest

from tests.support.applications import API, URL, app, app_set, elements, in_git, source, with_options
from tests.support.repositories import claim, errors, flux, named, obj

DATA, WEB = claim("data"), obj("Service", "web")
LOST = ["loss PersistentVolumeClaim/data"]
UNCHECKED = ["unchecked PersistentVolumeClaim/data"]
CRD = obj("CustomResourceDefinition", "as.example.com", None, "apiextensions.k8s.io/v1")
KEPT_BY_HELM = claim("data", metadata={"annotations": {"helm.sh/resource-policy": "keep"}})
CHART = {
    "Chart.yaml": {"apiVersion": "v2", "name": "db", "version": "1.0.0"},
    "values.yaml": {"persistent": True},
    "templates/all.yaml": "{{ if .Values.persistent }}\nkind: PersistentVolumeClaim\napiVersion: v1\n"
    "metadata: {name: data}\n{{ end }}\n---\n{kind: Service, apiVersion: v1, metadata: {name: web}}",
}


@pytest.fixture(autouse=True)
def origin(repo):
    repo.git("remote", "add", "origin", "git@example.com:org/fleet")


def under(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


def because(report):
    return [one["because"] for one in report["orphans"]]


PRUNES = {
    "automated": ({}, DATA, []),
    "by hand": ({"automated": None}, DATA, ["prune-false"]),
    "switched off": ({"automated": {"prune": True, "enabled": False}}, DATA, ["prune-false"]),
    "Prune=false": ({}, with_options(DATA, "Delete=true, Prune=false"), ["marked"]),
    "Prune=false on the Application": ({"options": ["Prune=false"]}, DATA, ["marked"]),
    "Delete=false": ({}, with_options(DATA, "Delete=false"), []),
    "Helm's keep": ({}, KEPT_BY_HELM, []),
}


@pytest.mark.parametrize(("settings", "data", "why"), PRUNES.values(), ids=PRUNES)
def test_a_sync_prunes_by_its_own_marks(repo, settings, data, why):
    found = repo.diff({"cluster/a.yaml": app("db", **settings), "db/a.yaml": [data, WEB]}, {"db/a.yaml": WEB})

    assert (errors(found), because(found)) == ([] if why else LOST, why)


DELETIONS = {
    "the finalizer": ({}, with_options(DATA, "Prune=false"), []),
    "no finalizer": ({"metadata": {}}, DATA, ["deletion-policy"]),
    "Delete=false": ({}, with_options(DATA, "Delete=false"), ["marked"]),
    "Helm's keep": ({}, KEPT_BY_HELM, ["marked"]),
    "a CRD": ({}, CRD, ["definition"]),
}


@pytest.mark.parametrize(("settings", "data", "why"), DELETIONS.values(), ids=DELETIONS)
def test_a_deletion_cascades_through_an_app_of_apps_by_other_marks(repo, settings, data, why):
    files = {"cluster/a.yaml": app("apps"), "apps/a.yaml": app("db", **settings), "db/a.yaml": data}

    found = repo.diff(files, {"cluster/a.yaml": None, "cluster/b.yaml": WEB})

    assert (errors(found), because(found)) == ([] if why else LOST, why)


def test_an_emptied_application_prunes_only_with_allow_empty_and_the_entry_has_its_own_policy(repo):
    files = {
        "cluster/a.yaml": [app("root", "cluster", automated=None), app("old")],
        "old/a.yaml": claim("old"),
    }
    files |= {"cluster/b.yaml": app("db"), "db/a.yaml": DATA}

    found = repo.diff(files, {"db/a.yaml": "", "cluster/a.yaml": app("root", "cluster", automated=None)})

    assert (errors(found), sorted(because(found))) == ([], ["empty", "kustomization-stays", "prune-false"])


def helm(**options):
    return app("db", source=source("db", helm=options))


def with_values(name):
    values = {"valueFiles": [f"$own/values/{name}.yaml"]}
    return app("db", sources=[source("db", helm=values), {"repoURL": URL, "ref": "own"}])


def inflating(**values):
    return {"helmCharts": [{"name": "db", "releaseName": "db", "valuesInline": values}]}


OFF = {"persistent": False}
PLAIN = {"db/a.yaml": WEB, "db/deep/a.yaml": DATA}
BUILT = {"db/kustomization.yaml": {"resources": ["a.yaml"]}, "db/a.yaml": DATA}
SOURCES = {
    "recurse goes": (PLAIN, app("db", source=source("db", directory={"recurse": True})), app("db")),
    "a file is excluded": (
        PLAIN,
        app("db", source=source("db", directory={"recurse": True})),
        app("db", source=source("db", directory={"recurse": True, "exclude": "{b.yaml,deep/*}"})),
    ),
    "a source goes": (PLAIN, app("db", sources=[source("db"), source("db/deep")]), app("db")),
    "another namespace": (BUILT, app("db"), app("db", into="other")),
    "a prefix": (BUILT, app("db"), app("db", source=source("db", kustomize={"namePrefix": "a-"}))),
    "valuesObject": (under("db", CHART), helm(), helm(values="persistent: true", valuesObject=OFF)),
    "a parameter": (under("db", CHART), helm(), helm(parameters=[{"name": "persistent", "value": "false"}])),
    "another source's values": (
        under("db", CHART) | {"values/on.yaml": {}, "values/off.yaml": OFF},
        with_values("on"),
        with_values("off"),
    ),
}


@pytest.mark.parametrize(("files", "old", "new"), SOURCES.values(), ids=SOURCES)
def test_an_edit_of_a_source_loses_a_claim(repo, files, old, new):
    found = repo.diff(files | {"cluster/a.yaml": old}, {"cluster/a.yaml": new})

    assert errors(found) == LOST
    assert (found["loses"][0]["object"]["namespace"], found["unknown"]) == ("shop", [])


def test_the_helm_charts_of_a_kustomization_are_rendered(repo):
    files = under("db/charts/db", CHART) | {"cluster/a.yaml": app("db"), "db/kustomization.yaml": inflating()}

    found = repo.diff(files, {"db/kustomization.yaml": inflating(**OFF)})

    assert (errors(found), found["unknown"]) == (LOST, [])
    assert found["loses"][0]["file"] == "db/kustomization.yaml"


def test_an_entry_may_be_a_chart_and_a_tag_gives_its_own_files(repo):
    def entry(tag):
        return {"cluster/templates/a.yaml": app("db", source=source("db", targetRevision=tag))}

    for tag, objects in (("v1", [DATA, WEB]), ("v2", WEB)):
        repo.commit({"db/a.yaml": objects})
        repo.git("tag", tag)

    assert errors(repo.diff(entry("v1") | {"cluster/Chart.yaml": CHART["Chart.yaml"]}, entry("v2"))) == LOST


def published(version="1.0.0", **rest):
    chart = {"repoURL": "charts.invalid/all", "chart": "db", "targetRevision": version}
    return app("db", source=chart, **rest)


UNSEEN = {
    "removed": (published(), [], ["error unchecked"]),
    "removed with no finalizer": (published(metadata={}), [], []),
    "upgraded": (published(), published("2.0.0"), ["warning chart"]),
    "sent elsewhere": (published(), published(into="other"), ["error unchecked"]),
}


@pytest.mark.parametrize(("old", "new", "expected"), UNSEEN.values(), ids=UNSEEN)
def test_a_chart_that_is_not_fetched(repo, old, new, expected):
    found = repo.diff({"cluster/a.yaml": old}, {"cluster/a.yaml": new})

    assert [f"{one['level']} {one['rule']}" for one in found["findings"]] == expected


@pytest.mark.parametrize(("edit", "fails"), [({"name": "other"}, True), ({"version": "2.0.0"}, False)])
def test_another_of_the_helm_charts_is_unchecked_and_another_version_is_not(repo, edit, fails):
    def files(**fields):
        chart = {"name": "db", "repo": "https://charts.invalid", "version": "1.0.0"} | fields
        return {"db/kustomization.yaml": {"resources": ["a.yaml"], "helmCharts": [chart]}}

    found = repo.diff(files() | {"cluster/a.yaml": app("db"), "db/a.yaml": WEB}, files(**edit))

    assert errors(found) == ["unchecked Application/db"] * fails


def test_what_leaves_the_folder_of_a_plugin_is_unchecked(repo):
    files = {"cluster/a.yaml": app("db", source=source("db", plugin={})), "db/a.yaml": [DATA, WEB]}

    assert errors(repo.diff(files, {"db/a.yaml": WEB})) == UNCHECKED


def test_a_generator_that_runs_a_program_hides_nothing_else(repo):
    files = {
        "cluster/a.yaml": app("db"),
        "db/a.yaml": [DATA, WEB],
        "db/sops.yaml": obj("ksops", "a", None, "viaduct.ai/v1"),
    }
    files["db/kustomization.yaml"] = {"resources": ["a.yaml"], "generators": ["sops.yaml"]}

    assert errors(repo.diff(files, {"db/a.yaml": WEB})) == LOST


def test_another_url_is_no_pass_until_it_is_named(repo):
    mirror = "https://mirror.example.com/fleet"
    repo.commit({"cluster/a.yaml": app("db", source=source("db", repoURL=mirror)), "db/a.yaml": [DATA, WEB]})
    repo.write({"db/a.yaml": WEB})

    assert "name it with --source" in repo.run().stderr
    assert errors(repo.report("--source", mirror)) == LOST


def test_flux_may_apply_an_application(repo):
    files = {"cluster/a.yaml": flux("argo"), "argo/a.yaml": app("db"), "db/a.yaml": [DATA, WEB]}

    assert errors(repo.diff(files, {"db/a.yaml": WEB})) == LOST


@pytest.mark.parametrize(("options", "expected"), [("Force=true,Replace=true", LOST), ("Replace=true", [])])
def test_any_sync_recreates_what_has_replace_and_force(repo, options, expected):
    files = {"cluster/a.yaml": app("db"), "db/a.yaml": with_options(DATA, options)}

    assert errors(repo.diff(files, {"db/b.yaml": WEB})) == expected


HOOK = "argocd.argoproj.io/hook"
HOOKS = {
    "Argo CD's": ({HOOK: "PreSync"}, LOST),
    "Helm's, for the install alone": ({"helm.sh/hook": "pre-install"}, LOST),
    "deleted only if it fails": ({HOOK: "Sync", f"{HOOK}-delete-policy": "HookFailed"}, []),
    "gone since the last sync": ({HOOK: "Sync", "helm.sh/hook-delete-policy": "hook-succeeded"}, []),
    "not run in a sync": ({HOOK: "PostDelete"}, []),
}


@pytest.mark.parametrize(("marks", "expected"), HOOKS.values(), ids=HOOKS)
def test_any_sync_recreates_a_claim_that_is_a_hook(repo, marks, expected):
    files = {"cluster/a.yaml": app("db"), "db/a.yaml": claim("data", metadata={"annotations": marks})}

    assert errors(repo.diff(files, {"db/b.yaml": WEB})) == expected


@pytest.mark.parametrize("marks", [{HOOK: "PreSync"}, {"helm.sh/hook": "pre-install"}])
def test_the_advice_for_a_claim_that_is_a_hook_keeps_it(repo, marks):
    files = {"cluster/a.yaml": app("db"), "db/a.yaml": claim("data", metadata={"annotations": marks})}
    [finding] = repo.diff(files, {"db/b.yaml": WEB})["findings"]
    assert all(name in " ".join(finding["advice"]) for name in marks)

    repo.commit({"db/a.yaml": DATA})

    assert errors(repo.report()) == []


@pytest.mark.parametrize(
    ("policy", "options", "expected"),
    [
        ("BeforeHookCreation", ["Prune=false"], LOST),
        ("HookSucceeded", ["Prune=false"], LOST),
        ("HookFailed", [], LOST),
        ("HookFailed", ["Prune=false"], []),
    ],
)
def test_a_claim_that_becomes_a_hook_is_recreated_or_pruned(repo, policy, options, expected):
    hook = claim("data", metadata={"annotations": {HOOK: "PreSync", f"{HOOK}-delete-policy": policy}})
    files = {"cluster/a.yaml": app("db", options=options), "db/a.yaml": DATA, "db/b.yaml": WEB}

    assert errors(repo.diff(files, {"db/a.yaml": hook})) == expected


ENFORCED = obj("Namespace", "shop", metadata={"labels": {"pruneguard.io/mode": "enforce"}})
SPOKE = {"destination": {"name": "spoke", "namespace": "shop"}}
MANAGED = {
    "automated": {"prune": True},
    "syncOptions": ["CreateNamespace=true"],
    "managedNamespaceMetadata": {"labels": ENFORCED["metadata"]["labels"]},
}
RENAMES = {
    "enforced": (ENFORCED, {}, {}, True),
    "enforced by the Application": (WEB, {"syncPolicy": MANAGED}, {}, True),
    "with no mode": (obj("Namespace", "shop"), {}, {}, False),
    "to one that is synced by hand": (ENFORCED, {}, {"automated": None}, False),
    "on a spoke": (ENFORCED, SPOKE, {}, False),
}


@pytest.mark.parametrize(("space", "both", "new", "is_held"), RENAMES.values(), ids=RENAMES)
def test_a_hand_over_is_promised_only_where_the_webhook_gives_it(repo, space, both, new, is_held):
    files = {"cluster/a.yaml": app("db", **both), "db/a.yaml": DATA}
    files |= {"cluster/b.yaml": app("spaces", **both), "spaces/a.yaml": space}

    found = repo.diff(files, {"cluster/a.yaml": app("renamed", "db", **both | new)})

    assert errors(found) == ([] if is_held else ["move PersistentVolumeClaim/data"])
    assert [one["enforced"] for one in found["moves"]] == [is_held]


APPS = {"apps/db/a.yaml": [DATA, WEB], "apps/web/a.yaml": obj("Service", "front")}
GO = {"goTemplate": True}
FOLDERS = in_git(directories=[{"path": "apps/*"}])
BY_FOLDER = ("{{path.basename}}", "{{path}}")


def test_a_set_whose_applications_keep_their_names_is_not_handed_over(repo):
    old = app_set(elements("db"))
    new = obj("ApplicationSet", "renamed", "argocd", API, spec=old["spec"])

    assert (
        errors(repo.diff(APPS | {"cluster/a.yaml": [old, ENFORCED]}, {"cluster/a.yaml": [new, ENFORCED]}))
        == LOST
    )


def matrix(*names):
    second = in_git(directories=[{"path": "apps/{{ .name }}"}])
    generator = {"matrix": {"generators": [elements(*names), second]}}
    return app_set(generator, '{{ printf "%s_A" .path.basename | normalize }}', "{{ .path.path }}", **GO)


def merge(*overrides):
    generators = [elements("db", folder="db"), elements(*overrides, folder="web")]
    return app_set({"merge": {"mergeKeys": ["name"], "generators": generators}}, path="apps/{{folder}}")


def patched(namespace):
    patch = "spec: {destination: {namespace: {{ .into }} }}"
    return app_set(elements("db", into=namespace), "{{.name}}", "apps/{{.name}}", templatePatch=patch, **GO)


def both(generator, **spec):
    return app_set(generator, *BY_FOLDER, **spec)


SETS = {
    "an element goes": (app_set(elements("db", "web")), app_set(elements("web")), LOST),
    "an element comes": (app_set(elements("db")), app_set(elements("db", "web")), []),
    "a folder is excluded": (
        both(FOLDERS),
        both(in_git(directories=[{"path": "apps/*"}, {"path": "apps/d?", "exclude": True}])),
        LOST,
    ),
    "a selector": (both(FOLDERS), both(FOLDERS | {"selector": {"matchLabels": {"path": "apps/web"}}}), LOST),
    "a matrix": (matrix("db", "web"), matrix("web"), LOST),
    "a merge": (merge("other"), merge("db"), LOST),
    "a templatePatch": (patched("shop"), patched("other"), LOST),
    "the set goes": (both(FOLDERS), [], LOST),
    "it preserves": (both(FOLDERS, syncPolicy={"preserveResourcesOnDeletion": True}), [], []),
    "it deletes nothing": (
        *(
            app_set(elements(name), syncPolicy={"applicationsSync": "create-update"})
            for name in ("db", "web")
        ),
        [],
    ),
    "an unknown generator goes": (
        app_set({"clusters": {}}, path="apps/web"),
        app_set(elements("web")),
        ["unchecked ApplicationSet/all"],
    ),
    "a template that Helm cannot evaluate changes": (
        *(app_set(elements(name), "{{ slugify 9 false .name }}", **GO) for name in ("db", "web")),
        ["unchecked ApplicationSet/all"],
    ),
}


@pytest.mark.parametrize(("old", "new", "expected"), SETS.values(), ids=SETS)
def test_an_edit_of_a_set(repo, old, new, expected):
    assert errors(repo.diff(APPS | {"cluster/a.yaml": old}, {"cluster/a.yaml": new})) == expected


def test_a_file_that_a_generator_read_is_the_cause(repo):
    files = {"cluster/a.yaml": app_set(in_git(files=[{"path": "teams/*.json"}]), "{{a.b}}", "apps/{{a.b}}")}

    found = repo.diff(APPS | files | {"teams/x/db.json": '{"a": {"b": "db"}}'}, {"teams/x/db.json": None})

    assert named(found["deletes"]) == ["Application/db", "PersistentVolumeClaim/data", "Service/web"]
    assert {one["file"] for one in found["deletes"]} == {"teams/x/db.json"}


@pytest.mark.parametrize("path", ["apps/db", "apps/{{ index .metadata.labels `app` }}".replace("`", '"')])
def test_what_an_unknown_generator_may_apply_is_unchecked_when_it_leaves(repo, path):
    files = APPS | {"cluster/a.yaml": app_set({"clusters": {}}, "{{ .name }}-db", path, **GO)}

    found = repo.diff(files, {"apps/db/a.yaml": WEB})

    assert (errors(found), found["deletes"]) == (UNCHECKED, [])
