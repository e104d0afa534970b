"""The shipped chart while the API server, or the way to it, misbehaves."""

import contextlib
import os

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios.cluster_prune import cluster_prune
from lab.scenarios.helm import still_running
from lab.scenarios.objects import exists, secret, wait_until_gone
from lab.shipped.install import Shipped
from lab.standins.metadata import manifest
from lab.traffic import Traffic, bare_cluster, held_secret, release_secret
from lab.wait import wait_for

RACES = int(os.environ.get("PRUNEGUARD_RACES", "20"))


@pytest.fixture(scope="module")
def shipped(lab, shared_guard):
    """One replica, so that every verdict is known to come from the one that met the fault."""
    shared_guard.close()
    with Shipped(lab, helm=3, faulty=True) as shipped:
        shipped.deploy({"replicas": 1, "extraArgs": ["--watch-seconds=6"]})
        yield shipped


@pytest.fixture
def released(lab, shipped):
    """Like `held`, but the test will delete its Cluster behind pruneguard's back."""
    with held_secret(lab) as released:
        verdicts.wait_for_verdict(lab, released, "deny")
        yield released


@contextlib.contextmanager
def fault(shipped, name, value=True):
    setattr(shipped.proxy, name, value)
    try:
        yield
    finally:
        setattr(shipped.proxy, name, False)


def test_a_cluster_is_guarded_from_the_very_next_request(lab, shipped, record_property, capsys):
    through = 0
    namespace = None
    for number in range(RACES):
        namespace = namespace or lab.namespace("race", "enforce")
        lab.api.create(secret(f"c{number}-ca", namespace))
        cluster = lab.api.create(bare_cluster(f"c{number}", namespace))
        answer = verdicts.delete(lab, manifest("v1/Namespace", namespace))
        if answer.denial:
            # Not for the sake of an earlier Cluster.
            assert f"Cluster {namespace}/c{number}" in answer.text
        else:
            through, namespace = through + 1, None
        lab.api.delete(*address(cluster))
    record_property("got_through", through)
    with capsys.disabled():
        print(f"\n{through} of {RACES} Namespace deletes got through")
    assert through == 0


def test_a_stalled_watch_causes_no_lasting_denial_and_is_replaced(lab, shipped, held, released):
    with Traffic(lab, held) as traffic, contextlib.ExitStack() as stack:
        with fault(shipped, "stalled"):
            release_secret(lab, released)
            unseen = stack.enter_context(held_secret(lab))
            missed = unseen["metadata"]["namespace"].encode()
            wait_for(lambda: missed in shipped.proxy.swallowed, "the proxy to swallow the news")
            verdicts.wait_for_verdict(lab, released, "allow")
        verdicts.wait_for_verdict(lab, unseen, "deny", timeout=60)
    assert traffic.faults == []


def test_with_a_second_added_to_each_call_it_still_refuses_and_defers(lab, shipped):
    incident = cluster_prune(lab, "enforce")
    held = (incident.root, incident.namespace, incident.cluster.certificates[0])
    verdicts.wait_for_verdict(lab, held[-1], "deny")
    with still_running.set_up(lab, 3, "enforce", with_hook=True) as release:
        pod, needed = release.pod(), [release.account, *release.hook_needs]
        with fault(shipped, "delay", 1.05):
            assert [verdicts.delete(lab, obj).verdict for obj in held] == ["deny"] * 3
            release.uninstall()

        assert all(exists(lab, obj) for obj in needed)
        assert release.finish_hook()
        release.kubelet.release(pod)
        wait_until_gone(lab, *needed)


def test_while_it_is_throttled_a_denial_stands_on_what_it_knows(lab, shipped, held, released):
    failed_calls = shipped.failed_calls()
    with Traffic(lab, held) as traffic, contextlib.ExitStack() as stack:
        with fault(shipped, "stalled"), fault(shipped, "throttled"):
            release_secret(lab, released)
            unseen = stack.enter_context(held_secret(lab))
            assert verdicts.ask(lab, released).verdict == "deny"
            assert shipped.proxy.throttled_requests
        verdicts.wait_for_verdict(lab, unseen, "deny", timeout=60)
        verdicts.wait_for_verdict(lab, released, "allow")
    assert traffic.faults == []
    assert shipped.failed_calls() == failed_calls


def test_it_lists_again_after_the_api_server_has_restarted(lab, shipped, held, released):
    (replica,) = shipped.replicas
    relists = replica.metric("pruneguard_watch_failures_total")
    with Traffic(lab, held) as traffic, contextlib.ExitStack() as stack:
        with fault(shipped, "stalled"), fault(shipped, "offline"):
            release_secret(lab, released)
            unseen = stack.enter_context(held_secret(lab))
            lab.control_plane.restart_api_server()
            wait_for(
                lambda: not replica.metric("pruneguard_leader"), "it to stop leading, as it cannot renew"
            )
        verdicts.wait_for_verdict(lab, unseen, "deny", timeout=60)
        verdicts.wait_for_verdict(lab, released, "allow")
    assert traffic.wrongly_denied == []
    assert replica.metric("pruneguard_watch_failures_total") > relists
    assert shipped.leader() is replica
    # The controller manager recovers in its own time, and later tests need it.
    lab.namespace("recovered")
