"""Seeded pairs of trees whose HelmReleases, charts and values differ in random ways."""

import json
import random
from copy import deepcopy

from tests.support.repositories import obj

KINDS = ("v1/ConfigMap", "v1/ServiceAccount", "v1/PersistentVolumeClaim")
LABEL = "example.com/from-chart"
_KEEP = {"helm.sh/resource-policy": "keep"}
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
_NO_WAIT = {step: {"disableWait": True} for step in ("install", "upgrade", "uninstall")}
_EDITS = (
    *("drop", "drop", "drop", "value", "value", "held value", "remove", "remove"),
    *("release name", "target", "chart name", "to hook", "patch", "interval"),
)


class RandomReleases:
    """`before` and `after` are trees for `repo.commit`. Releases may also install into `space`."""

    def __init__(self, repo, space, seed):
        self._repo, self.space, self._random = repo, space, random.Random(seed)
        releases = {name: self._release(name) for name in ("a", "b")}
        self.before = self._tree(releases)
        self.edits = [(name, self._random.choice(_EDITS)) for name in (*releases, self._random.choice("ab"))]
        releases = deepcopy(releases)
        for name, edit in self.edits:
            self._edit(releases[name], edit)
        self.after = self._tree(releases)

    def _release(self, name):
        chance = self._random.random
        names = ["{{ .Release.Name }}-0", f"{name}-1", f"{name}-2-{{{{ .Values.suffix }}}}", f"{name}-3"]
        objects = [
            self._object(self._random.choice(KINDS), one, _KEEP if chance() < 0.2 else {}) for one in names
        ]
        if chance() < 0.4:
            events = self._random.choice(
                ["pre-install", "pre-install,pre-upgrade", "post-install,post-upgrade"]
            )
            objects.append(self._object(KINDS[2], f"{name}-hook", {"helm.sh/hook": events}))
        spec = {"valuesFrom": [{"kind": "ConfigMap", "name": f"{name}-values"}]}
        spec |= {"values": {"suffix": "inline"}} if chance() < 0.4 else {}
        spec |= {"targetNamespace": self.space} if chance() < 0.2 else {}
        spec |= {"commonMetadata": {"annotations": _KEEP}} if chance() < 0.1 else {}
        return {"chart": name, "objects": objects, "spec": spec, "held": "held", "pin": None}

    def _object(self, kind, name, annotations):
        metadata = {"labels": {LABEL: "yes"}, "annotations": dict(annotations)}
        metadata |= {"namespace": "{{ .Release.Namespace }}"} if self._random.random() < 0.5 else {}
        return obj(
            kind.removeprefix("v1/"),
            name,
            metadata=metadata,
            **({"spec": _CLAIM} if kind == KINDS[2] else {}),
        )

    def _edit(self, release, edit):
        objects, spec = release["objects"], release["spec"]
        chosen = self._random.choice(objects)
        if edit in ("drop", "to hook", "chart name"):
            release["pin"] = None
        match edit:
            case "drop":
                objects.remove(chosen)
            case "to hook":
                chosen["metadata"]["annotations"]["helm.sh/hook"] = "pre-delete"
            case "chart name":
                release["chart"] += "x"
            case "value":
                spec["values"] = {"suffix": "edited"}
            case "held value":
                release["held"] = "other"
            case "remove":
                release["removed"] = True
            case "release name":
                spec["releaseName"] = f"{release['chart']}-renamed"
            case "target":
                spec["targetNamespace"] = self._repo.namespace if "targetNamespace" in spec else self.space
            case "patch":
                kind, name = chosen["kind"], chosen["metadata"]["name"]
                patch = json.dumps(obj(kind, "any", **{"$patch": "delete"}))
                target = {"kind": kind, "name": f".*-{name.split('-')[1]}(-.*)?"}
                spec["postRenderers"] = [{"kustomize": {"patches": [{"patch": patch, "target": target}]}}]
            case "interval":
                spec["interval"] = "2h"

    def _tree(self, releases):
        manifests = []
        for name, one in releases.items():
            one["pin"] = one["pin"] or self._repo.chart(one["chart"], one["objects"])
            data = {"values.yaml": f"suffix: {one['held']}"}
            manifests.append(obj("ConfigMap", f"{name}-values", self._repo.namespace, data=data))
            if not one.get("removed"):
                manifests.append(self._repo.helm_release(name, one["pin"], **_NO_WAIT, **one["spec"]))
        return {"root": manifests}
