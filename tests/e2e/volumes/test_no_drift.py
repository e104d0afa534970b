"""The real Flux and the real Argo CD take a restored claim for the one in Git, and go on changing it."""

import pytest

from lab import verdicts
from lab.argocd import installation
from lab.flux.shard import VERSIONS
from lab.scenarios.database import disk_claim, fill, wait_for_disk, wait_until_kept
from lab.scenarios.objects import live
from lab.scenarios.operators.applied_operator import set_mode
from lab.standins import everything
from lab.standins.metadata import manifest, marked
from lab.standins.provisioner import Provisioner
from lab.wait import wait_for
from tests.e2e.argocd.conftest import REAL
from tests.e2e.flux.fluxes import NEEDS_PROGRAMS


def under_flux(lab, keep):
    """With `force`, Flux would delete a claim that it cannot update."""
    repo = keep(everything.of(lab).flux.shared(VERSIONS[-1], real=True).repository())
    return repo, repo.kustomization("app", force=True), lambda: not repo.not_ready()


def under_argo_cd(lab, keep):
    repo = keep(installation.shared(lab, real=True).repository())
    app = repo.application("app")
    return repo, app, lambda: live(lab, app)["status"]["sync"]["status"] == "Synced"


@pytest.mark.overlap
@pytest.mark.parametrize("reverts_first", [True, False], ids=["after the revert", "before the revert"])
@pytest.mark.parametrize(
    "deployer",
    [pytest.param(under_flux, marks=NEEDS_PROGRAMS), pytest.param(under_argo_cd, marks=REAL.marks)],
)
def test_a_restored_claim_stays_and_takes_the_next_commit(lab, guard, keep, deployer, reverts_first):
    repo, app, is_in_sync = deployer(lab, keep)
    set_mode(lab, repo.namespace, "enforce")
    claim = disk_claim(lab, "data", repo.namespace)

    def commit(*versions):
        claims = [marked(claim, "labels", {"version": one}) for one in versions]
        repo.commit({"root": [app], "app": [manifest("v1/ConfigMap", "other", repo.namespace), *claims]})

    commit("1")
    volume, data = fill(lab, claim)
    commit()
    wait_until_kept(lab, volume)
    if reverts_first:
        commit("1")
        wait_for_disk(lab, claim)

    verdicts.paste(lab, f"pruneguard restore pvc/data -n {repo.namespace} --yes")

    uid = live(lab, claim)["metadata"]["uid"]
    commit("2")
    wait_for(lambda: live(lab, claim)["metadata"]["labels"]["version"] == "2", "the commit to be applied")
    wait_for(is_in_sync, "the deployer to see no drift")
    assert (live(lab, claim)["metadata"]["uid"], Provisioner.of(lab).read(claim)) == (uid, data)
