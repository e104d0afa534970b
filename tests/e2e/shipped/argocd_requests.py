"""Patches of Argo CD's objects for pruneguard's token to try: the server's own, and changes to those."""

import time
from functools import partial

from lab.api import address
from lab.standins.metadata import manifest, marked
from webhook.deployers.argocd.requests import ApplicationResender, SetResender
from webhook.deployers.follow_up import Resend, SyncRequest
from webhook.graph.graph import Graph
from webhook.graph.refs import ApiKind, Ref
from webhook.profiles.argocd_status import own_mark

SOURCE = {"repoURL": "https://git.invalid/fleet", "path": "app"}
LEFT, WANTED, NEWER = (Ref("Secret", "org", name) for name in ("left", "wanted", "newer"))
REQUESTS = {
    "refresh an Application",
    "refresh a set",
    "repeat a failed sync",
    "repeat a sync that is being retried",
    "repeat a sync that a retry has overwritten",
    "prune what has left Git",
    "prune with several sources",
    "prune what a rollback has skipped",
}


def attempts_on_argo_cd(lab, api, home):
    graph = Graph([ApiKind("Secret", "v1", "secrets", True)])

    def create(obj):
        return lab.api.create(marked(obj, "labels", {"lab.pruneguard.io/argocd": "none"}))

    def application(name, phase, **result):
        spec = {"project": "default", "source": SOURCE, "destination": {"name": "in-cluster"}}
        operation = {"sync": {"prune": True}, "initiatedBy": {"automated": True}, "retry": {"limit": 5}}
        state = {"phase": phase, "startedAt": "2020-01-01T00:00:00Z", "operation": operation}
        state["syncResult"] = result or {"revision": "abc", "source": SOURCE}
        state["syncResult"]["resources"] = [
            {
                "group": "",
                "version": "v1",
                "kind": "Secret",
                "namespace": "org",
                "name": name,
                "status": status,
            }
            for name, status in (("wanted", "Synced"), ("newer", "PruneSkipped"))
        ]
        resources = [
            {"kind": "Secret", "namespace": "org", "name": "left", "requiresPruning": True},
            {"kind": "Secret", "namespace": "org", "name": "wanted"},
        ]
        status = {"operationState": state, "resources": resources}
        obj = manifest("argoproj.io/v1alpha1/Application", name, home, spec=spec, status=status)
        return create(obj | ({"operation": operation} if phase == "Running" else {}))

    def patch(obj, changes):
        return partial(api.patch, *address(obj), changes, dry_run=True)

    def start(obj, *prunes, sync=None, **operation):
        request = SyncRequest(time.time(), prunes, is_selective=bool(prunes))
        [(changes, _)] = ApplicationResender().patches(graph, obj, Resend(sync=request))
        for part in (changes["operation"], changes["status"]["operationState"]["operation"]):
            part |= operation | {"sync": part["sync"] | (sync or {})}
        return patch(obj, changes)

    def refresh(obj, resender):
        return patch(obj, resender.patches(graph, obj, Resend(request="now"))[0].changes)

    failed, retried, done = (application(one.lower(), one) for one in ("Failed", "Running", "Succeeded"))
    several = application("several", "Succeeded", revision="", revisions=["a", "b"], sources=[SOURCE] * 2)
    # pruneguard has started a sync with no retries, and Argo CD has then stored its retry of the one before.
    own = {"retry": None, "info": [own_mark("2020-01-01T00:00:09Z")]}
    overwritten = lab.api.patch(*address(application("overwritten", "Running")), {"operation": own})
    spec = {"generators": [], "template": {"metadata": {}, "spec": done["spec"]}}
    root = create(manifest("argoproj.io/v1alpha1/ApplicationSet", "set", home, spec=spec))
    return {
        "refresh an Application": refresh(done, ApplicationResender()),
        "refresh a set": refresh(root, SetResender()),
        "repeat a failed sync": start(failed),
        "repeat a sync that is being retried": start(retried),
        "repeat a sync that a retry has overwritten": start(overwritten),
        "prune what has left Git": start(done, LEFT),
        "prune with several sources": start(several, LEFT),
        "prune what a rollback has skipped": start(done, NEWER),
        "repeat a sync that has succeeded": start(done),
        "sync an object that is in Git": start(done, LEFT, WANTED),
        "sync another revision": start(failed, sync={"revision": "def"}),
        "sync another source": start(failed, sync={"source": SOURCE | {"path": "other"}}),
        "sync further sources": start(failed, sync={"sources": [SOURCE]}),
        "sync manifests of its own": start(failed, sync={"manifests": ["{}"]}),
        "add a sync option": start(failed, sync={"syncOptions": ["Replace=true"]}),
        "pass a sync off as one by hand": start(failed, initiatedBy={"automated": False}),
        "change the running sync in the status": patch(
            retried, {"status": {"operationState": {"syncResult": {"revision": "def"}}}}
        ),
        "end the running sync": patch(retried, {"operation": None}),
        "mark an object for pruning": patch(done, {"status": {"resources": []}}),
        "approve a prune": patch(
            done, {"metadata": {"annotations": {"argocd.argoproj.io/deletion-approved": "x"}}}
        ),
        "change an Application's source": patch(done, {"spec": {"source": {"path": "other"}}}),
        "change a set's template": patch(root, {"spec": {"template": {"spec": {"project": "other"}}}}),
    }
