"""A need that is cheap to set up, and that lasts for as long as a test wants."""

from lab.scenarios import gitops
from lab.scenarios.objects import secret


def slow_dependent(namespace):
    """The manifests of a remote App, which only `force_delete` lets go, and of the Secret that it needs."""
    needed = secret("edge-access", namespace)
    app = gitops.app("edge", namespace, "ingress", {"inCluster": False, "secret": dict(needed["metadata"])})
    app["metadata"]["finalizers"] = ["lab.example/test"]
    return app, needed
