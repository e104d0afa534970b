"""What the tests of whole commits share: a Flux that never retries by itself, and tenants to remove."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from lab.api import address
from lab.flux.objects import FINALIZER
from lab.lab import MODE_LABEL, unique
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.objects import wait_until_gone
from lab.scenarios.operators.applied_operator import set_mode
from lab.standins.metadata import is_deleting, manifest, marked
from lab.wait import wait_for

HOUR = 3600


def finalized(obj):
    """With Flux's finalizer. A real controller would wait out its backoff after adding that."""
    return obj | {"metadata": obj["metadata"] | {"finalizers": [FINALIZER]}}


@contextlib.contextmanager
def repository(lab, flux, mode="enforce"):
    with flux.repository() as repo:
        repo.root = finalized(repo.root)
        set_mode(lab, repo.namespace, mode)
        yield repo


def run_all(lab, flux, *scenarios):
    """Run each scenario in a repository of its own, on controllers whose backoff is an hour."""

    def run(scenario):
        with repository(lab, patient) as repo:
            scenario(lab, repo)

    with flux.private(retries=(HOUR, HOUR)) as patient, ThreadPoolExecutor(len(scenarios)) as pool:
        runs = [pool.submit(run, scenario) for scenario in scenarios]
    if failures := [failure for one in runs if (failure := one.exception())]:
        raise BaseExceptionGroup("scenarios failed", failures)


def namespace(mode="enforce"):
    return marked(manifest("v1/Namespace", unique("tenant")), "labels", {MODE_LABEL: mode})


def tenant_cluster(lab, mode="enforce"):
    """The manifest of a Namespace, and a Cluster in it whose Machines do not finish until `release`."""
    home = namespace(mode)
    cluster = WorkloadCluster(lab, home["metadata"]["name"])
    cluster.create_prerequisites()
    cluster.hold()
    return home, cluster


def is_live(lab, *objects):
    found = (lab.api.get(*address(obj)) for obj in objects)
    return all(obj and not is_deleting(obj) for obj in found)


def wait_until_ready(repo):
    """Wait until every Kustomization and HelmRelease is ready, and has nothing more to do."""

    def is_ready():
        repo.settle()
        return repo.not_ready() == {}

    try:
        wait_for(is_ready, "all of the repository to be ready")
    except TimeoutError as error:
        error.add_note(f"Not ready: {repo.not_ready()}")
        raise


def pending_event(repo, root, text):
    """The message of pruneguard's Event on a Kustomization or a HelmRelease that has this text."""

    def messages():
        events = (one for one in repo.events(root) if one["reason"] == "DeletePending")
        return [one["message"] for one in events if text in one["message"]]

    return wait_for(messages, f"a DeletePending Event with {text!r}")[0]


def goes_after(lab, blocker, *objects):
    """Wait for the blocker to go, and then at most a minute for the deletes of the objects."""
    wait_until_gone(lab, blocker)
    wait_for(lambda: not any(is_live(lab, obj) for obj in objects), "the pending deletes", timeout=60)
