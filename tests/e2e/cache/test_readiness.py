"""The server is not ready until it has listed every kind, and until then it allows with a warning."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

from lab import verdicts
from lab.guard import Guard
from lab.network import FaultyProxy
from lab.scenarios.cluster import WorkloadCluster
from lab.wait import wait_for


class SlowMachines(FaultyProxy):
    """Keeps requests for all Machines waiting, and passes the rest on."""

    def __init__(self, lab, stack):
        self.asked, self.released = threading.Event(), threading.Event()
        super().__init__(lab, stack)

    async def _relay(self, reader, writer):
        async def read(size):
            chunk = await reader.read(size)
            if b"/machines?" in chunk:
                self.asked.set()
                await asyncio.to_thread(self.released.wait, 120)
            return chunk

        await super()._relay(SimpleNamespace(read=read), writer)


def test_it_allows_with_a_warning_while_one_kind_is_unlisted_and_then_denies(lab, no_guard):
    needed = WorkloadCluster(lab, lab.namespace("tenant", "enforce")).create().certificates[0]
    with contextlib.ExitStack() as stack:
        proxy = SlowMachines(lab, stack)
        stack.callback(proxy.released.set)
        kubeconfig = lab.kubeconfig_for(lab.control_plane.tokens["pruneguard"])
        kubeconfig.write_text(kubeconfig.read_text().replace(lab.control_plane.url, proxy.url))
        guard = stack.enter_context(contextlib.closing(Guard(lab, "--kubeconfig", str(kubeconfig))))
        guard.start(wait=False)
        wait_for(proxy.asked.is_set, "pruneguard to ask for the Machines")

        answer = verdicts.wait_for_verdict(lab, needed, "warn")

        assert "unchecked: it is still reading the cluster" in answer.text
        assert (guard.get("/healthz").status, guard.get("/readyz").status) == (200, 503)
        assert guard.metric("pruneguard_ready") == 0
        assert guard.metric("pruneguard_unjudged_reviews_total", cause="not-ready") >= 1

        proxy.released.set()
        wait_for(lambda: guard.get("/readyz").status == 200, "pruneguard to be ready")

        assert verdicts.judged(lab, needed).verdict == "deny"
        assert guard.metric("pruneguard_ready") == 1
