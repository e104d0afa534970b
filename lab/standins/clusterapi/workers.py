"""MachineDeployments and MachineSets: they keep Machines up, roll them out, and wait for them to go."""

import json
import zlib

from lab.api import Object
from lab.lab import unique
from lab.standins.clusterapi import machines
from lab.standins.clusterapi.state import GROUP, ClusterState
from lab.standins.metadata import add_finalizer, adopt, create_owned, is_deleting, manifest, remove_finalizer

_DEPLOYMENT_LABEL = f"{GROUP}/deployment-name"
_SET_LABEL = f"{GROUP}/set-name"


def reconcile_deployment(state: ClusterState, deployment: Object) -> None:
    name, spec = deployment["metadata"]["name"], deployment["spec"]
    sets = _labelled(state.sets, _DEPLOYMENT_LABEL, name)
    if not _keep(state, deployment, sets):
        return
    adopt(state.api, deployment, state.cluster, state.labels, controller=False)
    current = f"{name}-{zlib.crc32(json.dumps(spec['template'], sort_keys=True).encode()):08x}"
    if all(machine_set["metadata"]["name"] != current for machine_set in sets):
        fields = {field: spec[field] for field in ("clusterName", "replicas", "selector", "template")}
        machine_set = manifest(
            f"{deployment['apiVersion']}/MachineSet", current, state.namespace, spec=fields
        )
        create_owned(state.api, machine_set, deployment, state.labels | {_DEPLOYMENT_LABEL: name})
    state.delete([machine_set for machine_set in sets if machine_set["metadata"]["name"] != current])


def reconcile_set(state: ClusterState, machine_set: Object) -> None:
    name, spec = machine_set["metadata"]["name"], machine_set["spec"]
    members = _labelled(state.machines, _SET_LABEL, name)
    if _keep(state, machine_set, members):
        for _ in range(spec["replicas"] - len(members)):
            machines.create(state, machine_set, spec["template"]["spec"], {_SET_LABEL: name}, unique(name))


def _keep(state: ClusterState, owner: Object, children: list[Object]) -> bool:
    """Adopt a live owner's children, or delete a deleting owner's. True if the owner is live."""
    finalizer = f"{GROUP}/{owner['kind'].lower()}"
    if is_deleting(owner):
        state.delete(children)
        if not children:
            remove_finalizer(state.api, owner, finalizer)
        return False
    add_finalizer(state.api, owner, finalizer)
    for child in children:
        adopt(state.api, child, owner, state.labels)
    return True


def _labelled(objects: list[Object], label: str, value: str) -> list[Object]:
    return [obj for obj in objects if obj["metadata"].get("labels", {}).get(label) == value]
