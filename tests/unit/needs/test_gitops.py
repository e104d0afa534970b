"""What Flux's and Argo CD's own objects need."""

import pytest

from tests.support.worlds.world import APPLICATION, World
from webhook.graph import refs

CASCADES = "resources-finalizer.argocd.argoproj.io"


@pytest.mark.parametrize(
    ("member", "outcome"),
    [
        pytest.param("tenant/settings", "allow", id="the Namespace takes its whole inventory"),
        pytest.param("elsewhere/settings", "deny", id="some of its inventory would be orphaned"),
    ],
)
def test_a_namespace_with_a_kustomization_and_the_account_that_it_impersonates(member, outcome):
    world = World()
    home, account = world.namespace("tenant"), world.add(refs.ACCOUNT, "tenant/flux")
    world.kustomization("tenant/apps", world.add(refs.CONFIG_MAP, member), serviceAccountName="flux")
    assert world.outcome(account) == "deny"
    assert world.outcome(home) == outcome


@pytest.mark.parametrize(
    ("namespace", "finalizers", "outcome"),
    [
        pytest.param("argocd", [], "deny", id="is held"),
        pytest.param("tenant", [], "deny", id="is held for an Application in another namespace"),
        pytest.param("argocd", [CASCADES], "allow", id="may go if its own finalizer makes it wait"),
    ],
)
def test_an_app_project(namespace, finalizers, outcome):
    world = World()
    world.namespace("argocd")
    world.namespace("tenant")
    project = world.add("AppProject.argoproj.io", "argocd/team", finalizers=finalizers)
    status = {"controllerNamespace": "argocd"}
    world.add(APPLICATION, f"{namespace}/web", finalizers=[CASCADES], spec={"project": "team"}, status=status)
    assert world.outcome(project) == outcome
