"""The shipped chart, with its two replicas and its admission policies, under the real Argo CD."""

import pytest

from lab.api import address
from lab.argocd.objects import TRACKING, annotation
from lab.scenarios.objects import exists, force_delete, live, wait_until_gone, wait_until_present
from lab.scenarios.operators.applied_operator import set_mode
from lab.scenarios.protection import claim_manifest, is_intact, wait_until_bound
from lab.shipped.install import Shipped
from lab.wait import wait_for
from tests.e2e.argocd.conftest import REAL
from tests.e2e.flux.contents import config
from tests.support.dependents import slow_dependent


@pytest.mark.parametrize("real", [REAL])
def test_claims_move_and_another_leader_finishes_a_held_prune(lab, no_guard, keep, repo):
    shipped = keep(Shipped(lab, helm=4))
    shipped.deploy({"replicas": 2, "shutdownSeconds": 0})
    set_mode(lab, repo.namespace, "enforce")
    dependent, needed = slow_dependent(repo.namespace)
    claims = [claim_manifest(lab, f"data-{number}", repo.namespace) for number in range(4)]
    old, new = repo.application("old"), repo.application("new")
    repo.commit({"root": [old, new], "old": [needed, *claims], "new": [config(repo, "new")]})
    originals = [wait_until_bound(lab, claim) for claim in claims]
    lab.api.create(dependent)
    for replica in shipped.replicas:
        wait_for(lambda replica=replica: replica.verdict(needed) == "deny", "each replica to know the need")

    applied = config(repo, "applied")
    repo.commit({"root": [old, new], "old": [applied], "new": claims}, refresh=False)
    repo.refresh(old)

    wait_until_present(lab, applied)
    wait_for(
        lambda: all("-new:" in annotation(live(lab, claim), TRACKING) for claim in claims), "the hand-over"
    )
    assert exists(lab, needed)
    leader = shipped.leader()
    leader.kill()
    leader.container.stopping.set()
    lab.api.delete(*address(leader.container.pod), grace=0)
    force_delete(lab, dependent)

    wait_until_gone(lab, needed)
    repo.wait_until_ready()
    assert all(is_intact(lab, claim) for claim in originals)
