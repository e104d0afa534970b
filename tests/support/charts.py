"""Small charts and release records as plain data."""

import base64
import gzip
import json

import yaml

from lab.scenarios.helm.chartparts import hook, job, pod_spec
from webhook.deployers.helm.chart import Hook, ref_of
from webhook.graph.graph import Graph
from webhook.graph.kinds import BUILT_IN
from webhook.graph.refs import kind_of
from webhook.profiles.catalog import Catalog

NAMESPACE = "shop"


def hook_job(name, events, account="default", *, script=None, mounts=(), namespace=NAMESPACE, **marks):
    """A Job that is a Helm hook for these events."""
    spec = pod_spec(account, script=script, mounts=mounts)
    return hook(job(name, namespace, spec), events, **marks)


def hooks(objects, events, **marks):
    """Each of the objects, made a Helm hook for these events."""
    return [hook(obj, events, **marks) for obj in objects]


def as_hook(body):
    """A manifest as the product's `Hook`."""
    return Hook.annotated(ref_of(body, NAMESPACE, {}), body)


def _dump(body):
    return yaml.dump(body, Dumper=yaml.CSafeDumper)


def release_json(manifests, name="app", namespace=NAMESPACE, running=(), **fields):
    """The JSON of a release record, as Helm writes it. `running` names the hooks that are marked running."""
    entries, regular = [], []
    for body in manifests:
        one = as_hook(body)
        if not one.events:
            regular.append(body)
            continue
        phase = "Running" if one.ref.name in running else ""
        entry = {"name": one.ref.name, "kind": body["kind"], "manifest": _dump(body)}
        entry |= {"events": sorted(one.events), "last_run": {"phase": phase}}
        entry |= {"weight": one.weight} if one.weight else {}
        entries.append(entry | ({"delete_policies": list(one.policies)} if one.policies else {}))
    manifest = "".join(f"---\n# Source: chart/templates/x.yaml\n{_dump(body)}" for body in regular)
    return {"name": name, "namespace": namespace, "manifest": manifest, "hooks": entries, **fields}


def pack(release):
    """Encode a release record's JSON as its Secret's `data.release`."""
    content = release if isinstance(release, bytes) else json.dumps(release).encode()
    return base64.b64encode(base64.b64encode(gzip.compress(content, compresslevel=1))).decode()


def unpack(data):
    return gzip.decompress(base64.b64decode(base64.b64decode(data)))


def graph_of(*bodies):
    """A graph of these objects. Each one's UID is `Kind/name`."""
    graph, catalog = Graph(BUILT_IN.values()), Catalog()
    for body in bodies:
        metadata = {"uid": f"{body['kind']}/{body['metadata']['name']}", **body["metadata"]}
        kind = kind_of(body["apiVersion"], body["kind"])
        graph.put(catalog.node(kind, body | {"metadata": metadata}, graph.kinds))
    return graph
