"""Manifests for small Argo CD repositories, whose entry is the folder `cluster`."""

from tests.support.repositories import obj

URL = "https://example.com/org/fleet.git"
API = "argoproj.io/v1alpha1"
CASCADES = {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}


def source(path, **rest):
    return {"repoURL": URL, "path": path, "targetRevision": "HEAD"} | rest


def app(name, path=None, *, metadata=CASCADES, options=(), automated=(("prune", True),), into="shop", **spec):
    """An Application, by default of the folder of its name. `automated=None` is synced by hand."""
    policy = {"syncOptions": list(options)} | ({} if automated is None else {"automated": dict(automated)})
    own = {"destination": {"name": "in-cluster", "namespace": into}, "syncPolicy": policy}
    own |= {} if "sources" in spec else {"source": source(path or name)}
    return obj("Application", name, "argocd", API, metadata=dict(metadata), spec=own | spec)


def app_set(generator, name="{{name}}", path="apps/{{name}}", **spec):
    template = {"metadata": {"name": name}, "spec": app("any", path)["spec"]}
    return obj(
        "ApplicationSet", "all", "argocd", API, spec={"generators": [generator], "template": template} | spec
    )


def elements(*names, **more):
    return {"list": {"elements": [{"name": name} | more for name in names]}}


def in_git(**settings):
    return {"git": {"repoURL": URL, "revision": "HEAD"} | settings}


def with_options(body, options):
    return body | {
        "metadata": body["metadata"] | {"annotations": {"argocd.argoproj.io/sync-options": options}}
    }
