"""Helm's everyday deletes pass untouched in enforce mode."""

import pytest

from lab.lab import unique
from lab.scenarios import records
from lab.scenarios.helm.chartparts import account, hook, job, manifest, pod_spec, rule
from lab.scenarios.helm.release import Release, names
from lab.scenarios.objects import exists, wait_until_gone
from lab.scenarios.operators import any_operator
from lab.scenarios.operators.guarded_operator import guarded


def slow_down_pods(release):
    for pod in release.pods():
        release.kubelet.linger(pod)


@pytest.mark.overlap
def test_an_operator_is_renamed_and_rolled_back_and_is_guarded_under_each_name(lab, guard):
    with any_operator.set_up(lab, 4, "enforce", resources="elsewhere", count=1, config=True) as release:
        [resource], first = guarded(release).resources(), release.controller
        slow_down_pods(release)

        release.upgrade(release.renamed())

        second = release.controller
        assert not any(exists(lab, obj) for obj in first)
        release.wait_until_available()
        slow_down_pods(release)

        release.run("rollback", "1")

        assert all(exists(lab, obj) for obj in first)
        assert not any(exists(lab, obj) for obj in second)

        release.upgrade(release.renamed(), "--history-max", "2")

        assert not any(exists(lab, obj) for obj in first)
        assert len(lab.api.list("Secret", release.namespace, labels="owner=helm")) == 2
        assert records.deferrals(lab, release.namespace) == {}
        # This Deployment has added no finalizer, so it has never been observed.
        release.wait_until_available()
        refused = release.uninstall(check=False)
        assert refused.returncode == 1
        assert resource["metadata"]["name"] in refused.stderr
        assert names(release.remaining()) == names(release.controller)


@pytest.mark.overlap
def test_helm_deletes_and_recreates_its_own_hooks(lab, guard):
    namespace = lab.namespace("hooks", "enforce")
    settings = manifest("v1", "ConfigMap", "migrate", namespace)
    needs = [*account("migrate", namespace, rule("", "configmaps", "get")), settings]
    events, spec = "pre-install,pre-upgrade,pre-delete", pod_spec("migrate", script="true", mounts=[settings])
    hooks = [hook(obj, events, weight=-1, policy="hook-succeeded") for obj in needs]
    hooks.append(hook(job("migrate", namespace, spec), events))
    with Release(lab, 3, unique("shop"), namespace, hooks) as release:
        jobs = set()
        for step in (release.install, release.upgrade):
            assert "strand" not in step().stderr
            [migration] = release.remaining()
            jobs.add(migration["metadata"]["uid"])

        assert len(jobs) == 2
        assert "stays" not in release.uninstall().stderr
        wait_until_gone(lab, *hooks)
