"""The objects of a Kustomization, checked against `flux build` wherever that can tell."""

import json
import subprocess

import pytest
import yaml

from tests.support.repositories import body, claim, component, flux, obj, of, paths, taking
from webhook.formatting.remarks import Location
from webhook.graph.refs import ApiKind
from webhook.manifests.documents import read_printed

POD = obj(
    "Pod", "web", spec={"containers": [{"name": "web", "image": "web:1"}, {"name": "b", "image": "b:1"}]}
)
EXPRESSIONS = """\
apiVersion: example.com/v1
kind: Widget
metadata:
  name: ${NAME}-${NAME^^}
spec:
  default: ${UNSET:=${NAME}}
  empty: ${EMPTY:-fallback}
  functions: ${HOST/./-} ${HOST%%.*} ${HOST:0:3} ${#HOST}
  escaped: $${NAME} $$${NAME} $NAME $$ {} }
  number: ${COUNT}
  quoted: ${QUOTE}${COUNT}${QUOTE}
  joined: ${LINES}
  folded: enough text for kustomize to break the line ${UNSET:=in the middle of a long default value}
  typed: [0.5, 1e3, "007", "yes", 2024-01-01, "=", null]
"""
VALUES = {"NAME": "a", "EMPTY": "", "HOST": "x.example.com", "COUNT": "3", "QUOTE": '"', "LINES": "a\nb"}


def test_bodies_equal_those_of_flux_build(repo):
    add = json.dumps([{"op": "add", "path": "/spec", "value": {"from": "spec"}}])
    specs = {
        "scanned": {
            "targetNamespace": "ns",
            "commonMetadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}},
        },
        "overridden": {
            "namePrefix": "flux-",
            "components": ["../extra", "../missing"],
            "ignoreMissingComponents": True,
            "images": [{"name": "web", "newTag": "3"}],
            "patches": [{"patch": add, "target": {"kind": "PersistentVolumeClaim"}}],
        },
        "substituted": {"postBuild": taking(**VALUES)},
        "emptied": {},
    }
    opted_out = {"annotations": {"kustomize.toolkit.fluxcd.io/substitute": "disabled"}}
    head = repo.render(
        {f"cluster/{name}.yaml": flux(name, **spec) for name, spec in specs.items()}
        | {
            "scanned/deep/er/a.yml": [
                claim("a"),
                {"apiVersion": "v1", "kind": "List", "items": [claim("b")]},
            ],
            "scanned/not-yaml.json": json.dumps(claim("json")),
            "scanned/base/Kustomization": {"resources": ["listed.yaml"]},
            "scanned/base/listed.yaml": claim("listed"),
            "scanned/base/deep/unlisted.yaml": claim("unlisted"),
            "overridden/kustomization.yaml": {
                "Resources": ["../pod.yaml"],
                "namePrefix": "own-",
                "nameSuffix": "-own",
                "unknownField": True,
                "labels": [{"pairs": {"version": 1}}],
                "images": [{"name": "web", "newTag": "2"}, {"name": "b", "newTag": 2}],
                "configMapGenerator": [{"name": "settings", "files": ["key=data.txt"]}],
                "transformers": ["labeller.yaml"],
            },
            "overridden/data.txt": "text",
            "overridden/labeller.yaml": obj(
                "PatchTransformer", "x", None, "builtin", path="label.json", target={"kind": "Pod"}
            ),
            "overridden/label.json": '[{"op": "add", "path": "/metadata/labels", "value": {"by": "plugin"}}]',
            "pod.yaml": POD,
            "extra/kustomization.yaml": component(resources=["claim.yaml"]),
            "extra/claim.yaml": claim("extra"),
            "substituted/widget.yaml": EXPRESSIONS,
            "substituted/script.yaml": obj(
                "ConfigMap", "script", metadata=opted_out, data={"a": "${NAME} $$"}
            ),
            "emptied/kustomization.yaml": "",
        }
    )
    for name in specs:
        command = f"flux build ks {name} --dry-run --path {name} --kustomization-file cluster/{name}.yaml"
        printed = subprocess.run(command.split(), cwd=repo.root, capture_output=True, check=True).stdout
        expected = filter(None, yaml.safe_load_all(printed.replace(b"- =\n", b'- "="\n')))
        ours = (each.body for each in of(head, name).objects.values())
        assert sorted(ours, key=name_of) == sorted(expected, key=name_of), name
    assert paths(head, "scanned") == ["ns/a", "ns/b", "ns/listed"]
    assert body(head, "overridden", "flux-extra-own")["spec"] == {"from": "spec"}
    assert body(head, "substituted", "a-A")["spec"]["functions"] == "x-example.com x x.e 13"
    assert of(head, "emptied").objects == {}


def name_of(found):
    return found["metadata"]["name"]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("y", True),
        ("Off", False),
        ("010", 8),
        ("08", 8.0),
        ("1_000", 1000),
        ("1:20", "1:20"),
        ("1.2.3", "1.2.3"),
    ],
)
def test_a_substituted_value_gets_the_type_that_go_gives_it(written, value):
    assert repr(read_printed(f"key: {written}")) == repr({"key": value})


def test_each_object_knows_its_file_and_line(repo):
    wipe = json.dumps([{"op": "add", "path": "/metadata/annotations", "value": {"only": "this"}}])
    settings = {
        "namePrefix": "p-",
        "resources": ["../base"],
        "configMapGenerator": [{"name": "made"}],
        "generatorOptions": {"disableNameSuffixHash": True},
        "patches": [{"patch": wipe, "target": {"name": "data"}}],
    }
    head = repo.render(
        {
            "cluster/kustomization.yaml": settings,
            "base/kustomization.yaml": {"resources": ["all.yaml"]},
            "base/all.yaml": [claim("data"), claim("data-2"), obj("Service", "data-2")],
        }
    )
    assert {str(ref): each.location for ref, each in of(head, "flux-system").objects.items()} == {
        "PersistentVolumeClaim p-data": Location("base/all.yaml", 1),
        "PersistentVolumeClaim p-data-2": Location("base/all.yaml", 6),
        "Service p-data-2": Location("base/all.yaml", 11),
        "ConfigMap p-made": Location("cluster/kustomization.yaml", 5),
    }


def test_a_renamed_namespace_keeps_its_line(repo):
    settings = {"namespace": "prod", "resources": ["all.yaml"]}
    head = repo.render(
        {"cluster/kustomization.yaml": settings, "cluster/all.yaml": [claim("a"), obj("Namespace", "_")]}
    )
    assert of(head, "flux-system").objects[("Namespace", "", "prod")].location == ("cluster/all.yaml", 6)


def test_files_as_windows_saves_them_give_the_same_result(repo):
    files = {
        "cluster/apps.yaml": flux("apps"),
        "apps/kustomization.yaml": {"resources": ["child.yaml"]},
        "apps/child.yaml": flux("child"),
        "child/a.yaml": claim("a"),
    }
    for encoding in ("utf-8-sig", "utf-16"):
        saved = {
            p: f"---\n{yaml.safe_dump(o)}".replace("\n", "\r\n").encode(encoding) for p, o in files.items()
        }
        found = repo.compare(saved, {"child/a.yaml": claim("b")})
        assert [str(each.cause) for each in found.removed] == ["child/a.yaml:2"], encoding


def test_a_cluster_scoped_object_loses_the_namespace_that_kustomize_gave_it(repo):
    crd = {"group": "example.com", "scope": "Cluster", "names": {"kind": "Shown"}}
    objects = [
        obj(kind, kind.lower(), None, "example.com/v1") for kind in ("Shown", "Named", "ClusterX", "Other")
    ]
    objects.append(obj("CustomResourceDefinition", "crd", None, "apiextensions.k8s.io/v1", spec=crd))
    found = repo.compare(
        {"cluster/app.yaml": flux("app", targetNamespace="old"), "app/all.yaml": objects},
        {"cluster/app.yaml": flux("app", targetNamespace="new")},
        kinds={"Named.example.com": ApiKind("Named.example.com", "v1", "nameds", namespaced=False)},
    )
    assert paths(found.head, "app") == ["clusterx", "crd", "named", "new/other", "shown"]
    assert [each.object.ref.path for each in found.removed] == ["old/other"]


def test_crossplanes_resources_stay_the_same_in_another_target_namespace_unless_they_have_one(repo):
    objects = [
        obj("Bucket", name, None, f"s3.{group}/v1", spec={"forProvider": {}})
        for name, group in (("legacy", "aws.upbound.io"), ("placed", "aws.m.upbound.io"))
    ]
    for version in ("v1", "v2"):
        spec = {"group": "example.com", "names": {"kind": f"X{version}"}}
        api = f"apiextensions.crossplane.io/{version}"
        objects += [obj("CompositeResourceDefinition", version, None, api, spec=spec)]
        objects += [obj(f"X{version}", f"of-{version}", None, "example.com/v1")]

    found = repo.compare(
        {"cluster/app.yaml": flux("app", targetNamespace="old"), "app/all.yaml": objects},
        {"cluster/app.yaml": flux("app", targetNamespace="new")},
    )

    assert sorted(each.object.ref.path for each in found.removed) == ["old/of-v2", "old/placed"]
