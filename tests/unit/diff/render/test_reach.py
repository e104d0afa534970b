"""Only what a change can reach is rendered, and sharing or dividing a process changes no object."""

import json

import pytest

from lab.bench.repository import ENTRY, generate
from tests.support.repositories import body, causes, claim, component, flux, obj, of, paths, taking
from webhook.diff.render.change import Change
from webhook.diff.render.model import BrokenBuild


def rendered(side):
    return sorted(ref.name for ref, each in side.roots.items() if each.objects is not None)


def test_one_app_is_rendered_with_its_parents_and_the_rest_on_demand(tmp_path, kustomize_runs):
    generate(tmp_path / "fleet", 6)
    change = Change(tmp_path / "fleet" / ENTRY, "HEAD~1")
    found = change.render_changed()
    assert len(found.head.roots) == 8  # with the app's HelmRelease
    assert rendered(found.base) == rendered(found.head) == ["app-0", "apps", "flux-system"]
    assert [ref.name for ref, each in found.head.roots.items() if each.changed] == ["app-0", "app-0"]
    assert kustomize_runs() <= 4  # each parent once, and the app for each side
    assert len(rendered(change.render_all().head)) == 7


def test_a_change_reaches_those_that_read_its_file_or_use_its_variable(repo):
    def settings(**data):
        return obj("ConfigMap", "settings", "flux-system", data=data)

    users = [flux(name, postBuild=taking("ConfigMap/settings")) for name in ("uses-a", "uses-b")]
    found = repo.compare(
        {
            "cluster/all.yaml": [
                *users,
                flux("settings"),
                flux("shares", components=["../shared"]),
                flux("apart"),
            ],
            "settings/settings.yaml": settings(A="old", B="b"),
            "uses-a/a.yaml": claim("${A}"),
            "uses-b/b.yaml": claim("${B}"),
            "shares/a.yaml": claim("own"),
            "shared/kustomization.yaml": component(resources=["claim.yaml"]),
            "shared/claim.yaml": claim("shared"),
            "apart/a.yaml": claim("apart"),
        },
        {
            "settings/settings.yaml": settings(A="new", B="b"),
            "shared/claim.yaml": "",
            "apart/README.md": "text",
        },
    )
    assert rendered(found.head) == ["flux-system", "settings", "shares", "uses-a"]
    assert causes(found.removed) == {"old": "settings/settings.yaml:1", "shared": "shared/claim.yaml:1"}


def test_builds_with_the_same_objects_share_a_process(repo, kustomize_runs, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
    apps = [
        flux(f"app-{n}", "./app", targetNamespace="n", postBuild=taking(APP=f"app-{n}")) for n in range(8)
    ]
    head = repo.render({"cluster/all.yaml": apps, "app/claim.yaml": claim("${APP}")})
    assert kustomize_runs() == 2
    for n in range(8):
        (found,) = of(head, f"app-{n}").objects.values()
        assert (found.ref, found.file) == (("PersistentVolumeClaim", "n", f"app-{n}"), "app/claim.yaml")


def test_references_are_rewritten_within_a_build_and_not_across(repo, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
    subjects = [{"kind": "ServiceAccount", "name": "robot"}]
    binding = obj("RoleBinding", "binding", None, "rbac.authorization.k8s.io/v1", subjects=subjects)
    head = repo.render(
        {
            "cluster/all.yaml": [
                flux(name, targetNamespace="n") for name in ("makes", "borrows", "binds", "broken")
            ],
            "makes/kustomization.yaml": {
                "resources": ["../borrows/pod.yaml"],
                "configMapGenerator": [{"name": "c"}],
            },
            "borrows/pod.yaml": obj("Pod", "pod", spec={"volumes": [{"configMap": {"name": "c"}}]}),
            "binds/all.yaml": [obj("ServiceAccount", "robot"), binding],
            "broken/a.yaml": "a: [",
        }
    )
    own, borrowed = (
        body(head, n, "pod")["spec"]["volumes"][0]["configMap"]["name"] for n in ("makes", "borrows")
    )
    assert paths(head, "makes") == [f"n/{own}", "n/pod"]
    assert own != borrowed == "c"
    assert body(head, "binds", "binding")["subjects"][0]["namespace"] == "n"
    assert of(head, "broken").objects is None


def test_a_large_build_is_rendered_in_parts_and_still_rejects_a_duplicate(repo):
    patch = {"patch": json.dumps([{"op": "add", "path": "/spec", "value": {"patched": True}}]), "target": {}}
    files = {f"app/{n}.yaml": claim(f"claim-{n}") for n in range(70)}
    found = repo.compare(files | {"cluster/app.yaml": flux("app", patches=[patch])}, {"app/7.yaml": None})
    assert causes(found.removed) == {"claim-7": "app/7.yaml"}
    assert [each.body["spec"] for each in of(found.head, "app").objects.values()] == [{"patched": True}] * 69
    repo.write({"app/7.yaml": claim("claim-8")})
    with pytest.raises(BrokenBuild, match="already registered id"):
        repo.change().render_changed()
