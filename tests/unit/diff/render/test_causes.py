"""The changed file that is named for an object on one side only."""

import json

import pytest

from tests.support.repositories import causes, claim, component, flux, obj

PARENT = {"resources": ["app.yaml", "scan.yaml"]}
APP = {"namespace": "n", "resources": ["other.yaml", "claims.yaml"], "patches": []}
BEFORE = {
    "cluster/kustomization.yaml": PARENT,
    "cluster/app.yaml": flux("app", components=["../extra"]),
    "cluster/scan.yaml": flux("scan"),
    "app/kustomization.yaml": APP,
    "app/other.yaml": obj("Service", "other"),
    "app/claims.yaml": [claim("a"), claim("b")],
    "extra/kustomization.yaml": component(resources=["claim.yaml"]),
    "extra/claim.yaml": claim("extra"),
    "scan/deep/x.yaml": claim("x"),
    "scan/y.yaml": claim("y"),
}
UNRELATED = {"app/other.yaml": obj("Service", "other", spec={"type": "NodePort"})}
RENAME = [
    {
        "patch": json.dumps([{"op": "replace", "path": "/metadata/name", "value": "c"}]),
        "target": {"name": "a"},
    }
]

CASES = {
    "a line and its file are removed": (
        {"app/kustomization.yaml": APP | {"resources": ["other.yaml"]}, "app/claims.yaml": None},
        {"n/a": "app/kustomization.yaml:4", "n/b": "app/kustomization.yaml:4"},
    ),
    "a document is removed, beside an edit to the list": (
        {"app/claims.yaml": claim("a"), "app/kustomization.yaml": APP | {"commonAnnotations": {"x": "y"}}},
        {"n/b": "app/claims.yaml:6"},
    ),
    "a Kustomization's line is removed from its parent": (
        {"cluster/kustomization.yaml": {"resources": ["app.yaml"]}},
        dict.fromkeys(("flux-system/scan", "x", "y"), "cluster/kustomization.yaml:3"),
    ),
    "a scanned file is removed": ({"scan/y.yaml": None}, {"y": "scan/y.yaml"}),
    "a new kustomization.yaml ends the scan": (
        {"scan/kustomization.yaml": {"resources": ["y.yaml"]}},
        {"x": "scan/kustomization.yaml"},
    ),
    "the path changes": ({"cluster/scan.yaml": flux("scan", "./scan/deep")}, {"y": "cluster/scan.yaml:1"}),
    "a component leaves the spec": ({"cluster/app.yaml": flux("app")}, {"n/extra": "cluster/app.yaml:1"}),
    "a component leaves the spec, and its folder is removed": (
        {"cluster/app.yaml": flux("app"), "extra/kustomization.yaml": None, "extra/claim.yaml": None},
        {"n/extra": "cluster/app.yaml:1"},
    ),
    "a patch renames it, beside an edit to its body": (
        {
            "app/kustomization.yaml": APP | {"patches": RENAME},
            "app/claims.yaml": [claim("a", spec={"volumeName": "v"}), claim("b")],
        },
        {"n/a": "app/kustomization.yaml"},
    ),
    "the parent patches in a prefix": (
        {
            "cluster/kustomization.yaml": PARENT
            | {
                "patches": [
                    {"patch": "- {op: add, path: /spec/namePrefix, value: p-}", "target": {"name": "scan"}}
                ]
            }
        },
        {"x": "cluster/kustomization.yaml", "y": "cluster/kustomization.yaml"},
    ),
}


@pytest.mark.parametrize(("after", "expected"), CASES.values(), ids=CASES)
def test_the_cause_of_a_removal(repo, after, expected):
    assert causes(repo.compare(BEFORE, after | UNRELATED).removed) == expected


def test_of_two_overlays_of_one_base_each_is_the_cause_of_its_own(repo):
    tenants = {
        f"{name}/kustomization.yaml": {"namespace": name, "resources": ["../base"]}
        for name in ("red", "blue")
    }
    base = {"base/kustomization.yaml": {"resources": ["a.yaml"]}, "base/a.yaml": claim("a")}
    found = repo.compare(
        tenants | base | {"cluster/kustomization.yaml": {"resources": []}},
        {"cluster/kustomization.yaml": {"resources": ["../red", "../blue"]}},
    )
    assert causes(found.added) == {
        "red/a": "cluster/kustomization.yaml:2",
        "blue/a": "cluster/kustomization.yaml:3",
    }


def test_a_generated_name_changes_with_its_data(repo):
    settings = {"configMapGenerator": [{"name": "c", "envs": ["a.env"]}]}
    found = repo.compare(
        {"cluster/kustomization.yaml": settings, "cluster/a.env": "A=1"}, {"cluster/a.env": "A=2"}
    )
    assert list(causes(found.removed + found.added).values()) == ["cluster/a.env"] * 2


def test_a_moved_object_leaves_one_kustomization_and_joins_another(repo):
    found = repo.compare(
        BEFORE,
        {"scan/y.yaml": None, "cluster/scan.yaml": [flux("scan"), flux("new")], "new/y.yaml": claim("y")},
    )
    (gone,) = found.removed
    assert [each.root.name for each in found.added if each.object.identity == gone.object.identity] == ["new"]
