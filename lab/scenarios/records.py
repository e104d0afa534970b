"""What pruneguard has stored in the cluster, read as any other client would read it."""

import json

from lab.api import Object
from lab.lab import Lab


def stored(lab: Lab, of_type: str) -> list[Object]:
    """The JSON of every record of a type, such as `deferral`."""
    maps = lab.api.list("ConfigMap", "pruneguard-system", labels=f"pruneguard.io/record={of_type}")
    return [json.loads(one["data"]["record"]) for one in maps]


def deferrals(lab: Lab, namespace: str) -> dict[str, Object]:
    """The deferrals of the releases in a namespace, by the `Kind/name` of the object to delete."""
    records = (record for record in stored(lab, "deferral") if record["release"][1] == namespace)
    return {f"{one['target'][0].partition('.')[0]}/{one['target'][2]}": one for one in records}


def observed(lab: Lab, kind: str) -> dict[str, list[str]]:
    """For each finalizer on a kind, the names of the workloads that were seen to add it."""
    return {
        record["finalizer"]: [controller["workload"][2] for controller in record["controllers"]]
        for record in stored(lab, "observation")
        if record["kind"] == kind
    }
