"""Until it has listed every built-in kind, the server is not ready, and allows with a warning."""

import contextlib

from lab import verdicts
from lab.guard import Guard
from lab.scenarios.cluster import WorkloadCluster
from lab.shipped.network import FaultyProxy
from lab.wait import wait_for


def test_it_allows_with_a_warning_while_one_kind_is_unlisted_and_then_denies(lab, no_guard):
    needed = WorkloadCluster(lab, lab.namespace("tenant", "enforce")).create().certificates[0]
    with contextlib.ExitStack() as stack:
        proxy = FaultyProxy(lab, stack)
        proxy.hanging = (b"/statefulsets?",)
        guard = Guard(lab, "--kubeconfig", str(proxy.kubeconfig(lab)))
        stack.enter_context(contextlib.closing(guard)).start(wait=False)

        answer = verdicts.wait_for_verdict(lab, needed, "warn", timeout=60)

        assert "unchecked: it is still reading the cluster" in answer.text
        assert (guard.get("/healthz").status, guard.get("/readyz").status) == (200, 503)
        assert guard.metric("pruneguard_ready") == 0
        assert guard.metric("pruneguard_unjudged_reviews_total", cause="not-ready") >= 1

        proxy.hanging = ()
        wait_for(lambda: guard.get("/readyz").status == 200, "pruneguard to be ready")

        assert verdicts.judged(lab, needed).verdict == "deny"
        assert guard.metric("pruneguard_ready") == 1
