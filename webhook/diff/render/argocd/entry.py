"""Tells whether an entry folder is Argo CD's, and which Application applies it."""

import re

from webhook.diff.render.argocd.applications import IN_CLUSTER
from webhook.diff.render.argocd.sets import API_VERSION
from webhook.diff.render.argocd.sources import NAMES_APPLICATION, artifact_of, folder_of, sources_of
from webhook.diff.render.documents import searchable
from webhook.diff.render.inputs import plan_build
from webhook.diff.render.jobs import Surroundings
from webhook.diff.render.model import Object
from webhook.diff.render.overlay import inside
from webhook.diff.render.sources import Artifact
from webhook.graph.fields import Json, mapping
from webhook.graph.syncs import APPLICATION

_FLUX = re.compile(r"""apiVersion["']?\s*:\s*["']?(?:\w+\.toolkit\.fluxcd|fluxcd\.controlplane)\.io""")


def is_for_argo_cd(*revisions: tuple[Artifact, str]) -> bool:
    """Whether the entry is a chart or has Applications in one revision, and has Flux's kinds in none."""
    found = False
    for files, entry in revisions:
        written = list(map(searchable, plan_build(files, {"path": entry}, fetch=False).files.values()))
        if any(map(_FLUX.search, written)):
            return False
        found |= any(NAMES_APPLICATION.search(one) and API_VERSION in one for one in written)
        found |= bool(files.origin(inside(entry, "Chart.yaml")))
    return found


def assumed_application(entry: str) -> Json:
    """Stands for the one that applies the entry folder, if Git does not define that."""
    spec = {
        "source": {"path": entry},
        "destination": IN_CLUSTER | {"namespace": "argocd"},
        "syncPolicy": {"automated": {"prune": True, "allowEmpty": True}},
    }
    metadata = {"name": "entry-folder", "namespace": "argocd"}
    return {"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata, "spec": spec}


def applies_entry(found: Object, around: Surroundings) -> bool:
    """Not if it picks some of the folder's files: several Applications may then share the folder."""
    sources = sources_of(mapping(found.body, "spec")) if found.ref.kind == APPLICATION else []
    return any(
        one.get("path")
        and folder_of(one) == around.entry
        and artifact_of(one, around) is around.files
        and not mapping(one, "directory").get("include")
        for one in sources
    )
