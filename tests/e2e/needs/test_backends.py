"""The Service and workload behind an API or a webhook stay for as long as the API server calls them."""

import pytest

from lab import verdicts
from lab.api import address
from lab.scenarios.helm import backends
from lab.scenarios.helm.chartparts import manifest
from lab.scenarios.helm.release import names
from lab.scenarios.objects import wait_until_gone
from lab.standins.metadata import condition
from lab.wait import wait_for


@pytest.mark.twin
@pytest.mark.parametrize("use", ["conversion", "admission"])
def test_unguarded_requests_fail_once_a_webhooks_backend_is_uninstalled(lab, use):
    with backends.backend(lab, 3, use) as release:
        backends.install(release).uninstall()

        assert "webhook" in wait_for(release.failure, "requests to fail")


@pytest.mark.twin
def test_unguarded_no_namespace_finishes_once_an_apis_backend_is_uninstalled(lab):
    def complaint():
        found = condition(lab.api.require("Namespace", unrelated), "NamespaceDeletionDiscoveryFailure")
        return found["message"] if found.get("status") == "True" else None

    unrelated = lab.namespace("unrelated")
    with backends.backend(lab, 4, "api") as release:
        backends.install(release).uninstall()
        wait_for(release.failure, "the API to fail")

        lab.api.delete("Namespace", unrelated)

        assert release.group in wait_for(complaint, "the Namespace to stick")


@pytest.mark.parametrize(("use", "helm"), [("api", 3), ("admission", 4)], ids=["an APIService", "a webhook"])
def test_a_backend_is_held_in_a_teardown_until_nothing_calls_it(lab, guard, use, helm):
    with backends.backend(lab, helm, use, "enforce") as release:
        name = backends.install(release).dependent["metadata"]["name"]
        for part in release.parts:
            assert "can be put back" in verdicts.wait_for_verdict(lab, part, "warn").text
        assert name in verdicts.ask(lab, manifest("v1", "Namespace", release.namespace)).denial

        refused = release.uninstall(check=False)

        assert refused.returncode == 1
        assert name in refused.stderr
        assert names(release.remaining()) == names(release.parts)
        assert release.failure() == ""

        lab.api.delete(*address(release.dependent))
        release.uninstall()
        assert release.remaining() == []


def test_a_chart_that_brings_its_own_conversion_webhook_uninstalls_in_one_go(lab, guard):
    with backends.backend(lab, 3, "conversion", "enforce", in_chart=True) as release:
        verdicts.wait_for_verdict(lab, backends.install(release).parts[0], "warn")

        release.uninstall()

        wait_until_gone(lab, *release.manifests)
