"""No seeded history of ordinary commits ends worse with pruneguard than without. `-rP` shows each result."""

from lab.histories.argocd import under_argo_cd
from tests.support.histories import worse_than_unguarded


def test_no_history_ends_worse_than_unguarded(lab, guard, real):
    assert worse_than_unguarded(lab, guard, under_argo_cd(lab, real=real), "1", real=real) == []
