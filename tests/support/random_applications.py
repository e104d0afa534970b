"""Seeded pairs of trees for Argo CD: an app of apps with a set, and each type of source."""

import copy
import json
import random

from lab.argocd.objects import FINALIZER, IN_CLUSTER
from lab.flux.tree import documents
from tests.support.repositories import obj

OPTIONS = "argocd.argoproj.io/sync-options"
MARKS = [{OPTIONS: "Prune=false"}, {OPTIONS: "Delete=false"}, {"helm.sh/resource-policy": "keep"}, *[{}] * 4]
AUTOMATED = {"prune": True, "allowEmpty": True}
# They spare the API server most of a sync's work.
QUICK = ("Validate=false", "ApplyOutOfSyncOnly=true")
POLICIES = [*[AUTOMATED] * 4, {"prune": True}, {"prune": False}]
TEMPLATE = """{{ range $name, $marks := .Values.objects }}{{ if ne $name $.Values.without }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }}, annotations: {{ toJson $marks }} }}
{{ end }}{{ end }}"""


class RandomApplications:
    """`before` and `after` are trees. Each of `edits` between them is to another Application."""

    def __init__(self, repo, seed):
        self._repo, self._random = repo, random.Random(seed)
        pick = self._random.choice
        self._set = {
            "generator": pick(["list", "directories", "files", "matrix", "merge"]),
            "preserves": pick([False, False, True]),
        }
        self._nested = {"finalizer": pick([FINALIZER, FINALIZER, None])}
        parents = {name: pick(["root", "nested", "set"]) for name in "abc"}
        self._nested["exists"], self._set["exists"] = (one in parents.values() for one in ("nested", "set"))
        repo.root["spec"]["syncPolicy"] |= {"automated": AUTOMATED, "syncOptions": list(QUICK)}
        apps = {name: self._app(name, parent) for name, parent in parents.items()}
        self.before, self.edits = self._tree(apps), []
        apps = copy.deepcopy(apps)
        for name in sorted(apps):
            self._edit(apps, name)
        self.after = self._tree(apps)

    def _app(self, name, parent):
        pick = self._random.choice
        return {
            "parent": parent,
            "source": pick(["directory", "kustomize", "helm"]),
            "objects": {f"{name}{number}": pick(MARKS) for number in range(2)},
            "automated": pick(POLICIES),
            "finalizer": pick([FINALIZER, FINALIZER, None]),
            "options": QUICK + pick([(), (), (), ("Prune=false",)]),
            "narrowed": False,
        }

    def _edit(self, apps, name):
        app = apps[name]
        own = {"root": ["narrow"] * 2, "nested": ["narrow", "remove the parent"], "set": ["remove the set"]}
        edit = self._random.choice(["drop", "drop", "empty", "remove", "remove", *own[app["parent"]]])
        self.edits.append(f"{edit} {name}")
        if edit == "drop":
            del app["objects"][self._random.choice(sorted(app["objects"]))]
        elif edit == "empty":
            app["objects"] = {}
        elif edit == "narrow":
            app["narrowed"] = True
        elif edit == "remove":
            del apps[name]
        else:
            (self._set if edit == "remove the set" else self._nested)["exists"] = False

    def _tree(self, apps):
        repo = self._repo
        tree = {"root": [obj("ConfigMap", "stays", repo.namespace)], "nested": []}
        for name, app in apps.items():
            folder = f"{'generated' if app['parent'] == 'set' else 'apps'}/{name}"
            tree |= {f"{folder}/{path}": content for path, content in _files(app).items()}
            if app["parent"] == "set":
                tree[f"teams/{name}.json"] = json.dumps({"name": name})
                continue
            settings = {key: app[key] for key in ("automated", "finalizer", "options")}
            source = {"repoURL": repo.url, "path": folder, "targetRevision": "HEAD"} | _options(name, app)
            tree[app["parent"]].append(repo.application(name, source=source, **settings))
        if self._nested["exists"]:
            home = {"server": IN_CLUSTER, "namespace": repo.home}
            tree["root"].append(
                repo.application(
                    "nested",
                    finalizer=self._nested["finalizer"],
                    destination=home,
                    automated=AUTOMATED,
                    options=QUICK,
                )
            )
        if self._set["exists"]:
            tree["root"].append(
                self._application_set([name for name in apps if apps[name]["parent"] == "set"])
            )
        return tree

    def _application_set(self, names):
        repo, kind = self._repo, self._set["generator"]
        listed = {"list": {"elements": [{"name": name} for name in names]}}
        files = {"git": {"repoURL": repo.url, "revision": "HEAD", "files": [{"path": "teams/*.json"}]}}
        suffix = {"list": {"elements": [{"suffix": "X_1"}]}}
        generator, name, path = {
            "list": (listed, "{{name}}", "generated/{{name}}"),
            "directories": (repo.directories("generated/*"), "{{path.basename}}", "{{path}}"),
            "files": (files, "{{.name}}", 'generated/{{ .path.filename | trimSuffix ".json" }}'),
            "matrix": (
                {"matrix": {"generators": [suffix, repo.directories("generated/*")]}},
                "{{ .path.basename }}-{{ .suffix | normalize }}",
                "{{ .path.path }}",
            ),
            "merge": (
                {"merge": {"mergeKeys": ["name"], "generators": [listed, files]}},
                "{{name}}",
                "generated/{{name}}",
            ),
        }[kind]
        return repo.application_set(
            "set",
            generator,
            repo.application(name, path, finalizer=None, automated=AUTOMATED, options=QUICK),
            goTemplate=kind in ("files", "matrix"),
            syncPolicy={"preserveResourcesOnDeletion": self._set["preserves"]},
        )


def _files(app):
    if app["source"] == "helm":
        return {
            "Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
            "values.yaml": json.dumps({"objects": app["objects"], "without": ""}),
            "templates/all.yaml": TEMPLATE,
        }
    files = {
        f"{name}.yaml": documents([obj("ConfigMap", name, metadata={"annotations": marks})])
        for name, marks in app["objects"].items()
    }
    if app["source"] == "kustomize":
        return files | {
            "kustomization.yaml": json.dumps({"resources": ["none.yaml", *files]}),
            "none.yaml": "",
        }
    return files | {"README": ""}


def _options(name, app):
    """Those by which a source loses objects although its files stay."""
    narrowing = {
        "directory": {"exclude": f"{name}0.*"},
        "kustomize": {"namePrefix": "new-"},
        "helm": {"parameters": [{"name": "without", "value": f"{name}0"}]},
    }
    return {app["source"]: narrowing[app["source"]]} if app["narrowed"] else {}
