"""What `diff` says of the Flux Operator's ResourceSets."""

import pytest
import yaml

from tests.support.repositories import claim, errors, flux, named, obj

API = "fluxcd.controlplane.io/v1"
A, B = {"tenant": "a", "size": 1000000}, {"tenant": "B b", "size": 1}
SPACE = "<< inputs.tenant | slugify >>"
APP = flux(SPACE, "./tenants/" + SPACE, targetNamespace=SPACE)
SETTINGS = obj("ConfigMap", "of-<< inputs.size >>", SPACE, data={"alert": "{{ $labels.pod }}"})
TENANTS = {f"tenants/{name}/all.yaml": claim(f"data-{name}", name) for name in ("a", "b-b")}
LOST = ["loss PersistentVolumeClaim/data-b-b"]


def resource_set(inputs=(A, B), resources=(APP, SETTINGS), metadata=(), **spec):
    spec = {"inputs": list(inputs), "resources": list(resources)} | spec
    return {
        "cluster/set.yaml": obj("ResourceSet", "all", "flux-system", API, metadata=dict(metadata), spec=spec)
    }


def provider(name="more", **spec):
    metadata = {"labels": {"for": "all"}}
    return obj("ResourceSetInputProvider", name, "flux-system", API, metadata=metadata, spec=spec)


def test_an_input_that_leaves_takes_its_objects_and_what_those_apply(repo):
    found = repo.diff(TENANTS | resource_set(), resource_set([B]))

    assert named(found["deletes"]) == [
        "ConfigMap/of-1000000",
        "Kustomization/a",
        "PersistentVolumeClaim/data-a",
    ]
    assert found["unknown"] == []


def only_if(condition):
    template = f"<<- if {condition} >>\n---\n{yaml.safe_dump(APP)}<<- end >>"
    return resource_set(resources=[], steps=[{"name": "apps", "resourcesTemplate": template}])


KEPT = APP | {"metadata": APP["metadata"] | {"annotations": {"fluxcd.controlplane.io/prune": "disabled"}}}
DISABLED = {"annotations": {"fluxcd.controlplane.io/reconcile": "disabled"}}
UNEVALUATED = [claim("<< osBase2 inputs.tenant >>", "shop")]
EDITS = {
    "a tenant comes": (resource_set([B]), resource_set(), []),
    "a condition": (only_if("true"), only_if("eq inputs.size 1000000"), LOST),
    "what is marked stays": (resource_set(resources=[KEPT]), resource_set([A], [KEPT]), []),
    "the set goes": (resource_set([B]), {"cluster/set.yaml": ""}, LOST),
    "a disabled set goes": (resource_set(metadata=DISABLED), {"cluster/set.yaml": ""}, []),
    "a file leaves a folder of its Kustomization": (resource_set(), {"tenants/b-b/all.yaml": ""}, LOST),
    "Helm cannot evaluate it": (
        resource_set(resources=UNEVALUATED),
        resource_set([A], UNEVALUATED),
        ["unchecked ResourceSet/all"],
    ),
}


@pytest.mark.parametrize(("old", "new", "expected"), EDITS.values(), ids=EDITS)
def test_an_edit(repo, old, new, expected):
    assert errors(repo.diff(TENANTS | old, new)) == expected


def test_static_providers_in_another_root_are_selected_and_permuted(repo):
    made = claim("<< inputs.all.tenant >>-<< inputs.the_db.name >>", "shop")
    selected = {
        "inputsFrom": [{"selector": {"matchLabels": {"for": "all"}}}],
        "inputStrategy": {"name": "Permute"},
    }
    files = resource_set([A], [made], **selected) | {"cluster/z.yaml": flux("inputs")}

    def inputs(name):
        return {"inputs/a.yaml": provider("the-db", type="Static", defaultValues={"name": name})}

    assert errors(repo.diff(files | inputs("old"), inputs("new"))) == ["loss PersistentVolumeClaim/a-old"]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"tenants/a/all.yaml": ""}, ["unchecked PersistentVolumeClaim/data-a"]),
        (
            {"cluster/more.yaml": provider(type="GitHubBranch", filter={"limit": 1})},
            ["unchecked ResourceSet/all"],
        ),
        ({"tenants/a/more.yaml": obj("Service", "web", "a")}, []),
    ],
    ids=["a claim leaves a folder", "the provider gives less", "an object comes"],
)
def test_inputs_that_only_the_cluster_has_are_guessed(repo, edit, expected):
    files = resource_set([], [APP], inputsFrom=[{"name": "more"}]) | {
        "cluster/more.yaml": provider(type="GitHubBranch")
    }

    assert errors(repo.diff(TENANTS | files, edit)) == expected
