"""Small charts, and the Flux objects that install them."""

import json

from tests.support.repositories import obj, release

SOURCES = "source.toolkit.fluxcd.io/v1"
CLAIM = """{{- if .Values.persistence.enabled }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Values.persistence.name | default (print .Release.Name "-data") }}
  annotations: {{ .Values.persistence.annotations | default dict | toJson }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
{{- end }}
"""
SETTINGS = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-settings\n"
WITH_CLAIM = {
    "values.yaml": "persistence: {enabled: true}",
    "templates/claim.yaml": CLAIM,
    "templates/settings.yaml": SETTINGS,
}
WITHOUT_CLAIM = {"templates/settings.yaml": SETTINGS}
OFF = {"persistence": {"enabled": False}}


def chart_at(folder, files=WITH_CLAIM, **metadata):
    """A chart's files in a repository. It is named after its folder."""
    metadata = {"apiVersion": "v2", "name": folder.rpartition("/")[2], "version": "1.0.0"} | metadata
    return {f"{folder}/{path}": one for path, one in ({"Chart.yaml": json.dumps(metadata)} | files).items()}


def own(name, path="charts/db", namespace="shop", chart=(), **spec):
    """A HelmRelease of a chart in the same repository."""
    source = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
    return release(
        name, namespace, chart={"spec": {"chart": path, "sourceRef": source, **dict(chart)}}, **spec
    )


def source(kind, name="charts", **spec):
    return obj(kind, name, "shop", SOURCES, spec=spec)


def published(name, version, chart="db", kind="HelmRepository", **spec):
    """A HelmRelease of a chart from the source `charts`."""
    wanted = {"chart": chart, "version": version, "sourceRef": {"kind": kind, "name": "charts"}}
    return release(name, chart={"spec": wanted}, **spec)
