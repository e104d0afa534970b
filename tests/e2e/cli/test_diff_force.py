"""For seeded edits under `force`, `diff` predicts a delete just where the API server answers Invalid."""

import copy
import os
import random

from lab.api import ApiError, address
from lab.scenarios.protection import wait_until_bound
from lab.standins.metadata import manifest
from tests.support.repositories import Repo, flux

EDITS = int(os.environ.get("PRUNEGUARD_RANDOM_EDITS", "60"))
RBAC = "rbac.authorization.k8s.io"
PODS = {"labels": {"app": "a", "tier": "b"}}
TEMPLATE = {"metadata": PODS, "spec": {"containers": [{"name": "main", "image": "example.com/a:1"}]}}
SNAPSHOTS = [{"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": name} for name in "ab"]
SELECTORS = [{"matchLabels": {"app": "a"}}, {"matchLabels": {"tier": "b"}}]
WORKLOAD = {"spec.selector": SELECTORS, "spec.template": [TEMPLATE], "spec.minReadySeconds": [None, 5]}


def claim_templates(size, **more):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}} | more
    return [{"metadata": {"name": "data"}, "spec": spec}]


def job_template(image):
    return {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}}


# For each kind, the values that each field may have. None leaves it out.
FIELDS = {
    "v1/PersistentVolumeClaim": {
        "spec.accessModes": [["ReadWriteOnce"], ["ReadWriteMany"]],
        "spec.resources.requests.storage": ["1Gi", "2Gi", "2048Mi", "2G", "3Gi"],
        "spec.storageClassName": ["{space}-a", "{space}-b"],
        "spec.volumeMode": [None, "Filesystem", "Block"],
        "spec.volumeName": [None, "{space}-{name}-a", "{space}-{name}-b"],
        "spec.selector": [None, *SELECTORS],
        "spec.dataSourceRef": [None, *SNAPSHOTS],
    },
    "v1/PersistentVolume": {
        "spec.accessModes": [["ReadWriteOnce"], ["ReadWriteMany"]],
        "spec.capacity.storage": ["1Gi", "2Gi"],
        "spec.hostPath.path": ["/a", "/b"],
        "spec.persistentVolumeReclaimPolicy": [None, "Delete"],
        "spec.storageClassName": ["{space}-unused"],
        "spec.volumeMode": [None, "Filesystem", "Block"],
    },
    "apps/v1/StatefulSet": WORKLOAD
    | {
        "spec.replicas": [0],
        "spec.serviceName": ["a", "b"],
        "spec.podManagementPolicy": [None, "OrderedReady", "Parallel"],
        "spec.volumeClaimTemplates": [
            None,
            *map(claim_templates, ("1Gi", "2Gi")),
            *(claim_templates("1Gi", volumeMode=mode) for mode in ("Filesystem", "Block")),
        ],
    },
    "apps/v1/Deployment": WORKLOAD | {"spec.replicas": [0]},
    "batch/v1/Job": {
        "spec.suspend": [True],
        "spec.backoffLimit": [None, 1],
        "spec.template": [job_template("example.com/a:1"), job_template("example.com/a:2")],
    },
    "v1/Secret": {
        "type": [None, "Opaque", "example.com/own"],
        "immutable": [None, True],
        "data.a": ["YQ==", "Yg=="],
    },
    "storage.k8s.io/v1/StorageClass": {
        "provisioner": ["example.com/a", "example.com/b"],
        "reclaimPolicy": [None, "Delete", "Retain"],
        "allowVolumeExpansion": [None, True],
        "parameters": [None, {"a": "b"}],
    },
    f"{RBAC}/v1/RoleBinding": {
        "roleRef": [{"apiGroup": RBAC, "kind": "Role", "name": name} for name in "ab"]
    },
}
METADATA = [
    *({"labels": {"a": value}} for value in ("b", "", "b c", "-b", "b" * 63, "b" * 64)),
    *(
        {place: {key: "a"}}
        for place in ("labels", "annotations")
        for key in ("a.io/b", "A.io/b", "a/b/c", "a b")
    ),
]


def random_edit(rng, space, name):
    """An object before and after a change to one of its fields."""
    kind = rng.choice([*FIELDS, *["v1/PersistentVolumeClaim"] * 4, "apps/v1/StatefulSet"])
    is_global = kind.endswith(("Volume", "Class"))
    bare = manifest(kind, f"{space}-{name}", None if is_global else space)

    def with_fields(values):
        obj = copy.deepcopy(bare)
        for path, value in values.items():
            *parents, key = path.split(".")
            holder = obj
            for parent in parents:
                holder = holder.setdefault(parent, {})
            if value is not None:
                holder[key] = value.format(space=space, name=name) if isinstance(value, str) else value
        return obj

    values = {path: rng.choice(options) for path, options in FIELDS[kind].items()}
    old = with_fields(values)
    if rng.random() < 0.15:
        return old, old | {"metadata": old["metadata"] | rng.choice(METADATA)}
    path = rng.choice([path for path, options in FIELDS[kind].items() if options[1:]])
    return old, with_fields(values | {path: rng.choice([v for v in FIELDS[kind][path] if v != values[path]])})


def provision(lab, claim):
    """Make the volume that a provisioner would."""
    (_, name, namespace), spec = address(claim), claim["spec"]
    own = {key: spec[key] for key in ("accessModes", "storageClassName", "volumeMode") if key in spec} | {
        "capacity": spec["resources"]["requests"],
        "claimRef": {"namespace": namespace, "name": name},
        "hostPath": {"path": "/nowhere"},
    }
    return lab.api.create(manifest("v1/PersistentVolume", spec.get("volumeName", f"pvc-{name}"), spec=own))


def is_invalid(lab, obj):
    try:
        lab.api.apply(obj, dry_run=True)
    except ApiError as error:
        if error.reason != "Invalid":
            raise
        return True
    return False


def test_it_predicts_a_delete_where_the_dry_run_is_invalid(lab, tmp_path):
    space, rng = lab.namespace("force"), random.Random(0)
    edits = [random_edit(rng, space, f"n{number}") for number in range(EDITS)]
    growing = {"provisioner": "example.com/none", "allowVolumeExpansion": True}
    made = [
        lab.api.create(manifest("storage.k8s.io/v1/StorageClass", f"{space}-{n}", **growing)) for n in "ab"
    ]
    made += [provision(lab, old) for old, _ in edits if old["kind"] == "PersistentVolumeClaim"]
    made += [lab.api.apply(old) for old, _ in edits]

    found = Repo(tmp_path / "repo").diff(
        {"cluster/app.yaml": flux("app", force=True), "app/all.yaml": [old for old, _ in edits]},
        {"app/all.yaml": [new for _, new in edits]},
    )
    for claim in lab.api.list("PersistentVolumeClaim", space):
        wait_until_bound(lab, claim)
    refused = {new["metadata"]["name"] for _, new in edits if is_invalid(lab, new)}
    for obj in made:
        lab.api.delete(*address(obj))

    predicted = {one["object"]["name"] for one in found["deletes"] if one["trigger"] == "forced"}
    assert [edit for edit in edits if edit[0]["metadata"]["name"] in predicted ^ refused] == []
    assert EDITS / 4 < len(refused) < EDITS * 0.9
