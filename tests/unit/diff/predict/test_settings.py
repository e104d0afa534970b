"""A commit that changes how a workload stores its data strands nothing."""

import pytest

from tests.support.repositories import claim, flux, obj


@pytest.mark.parametrize("change", ["another claim", "stopped"])
def test_a_change_of_settings_strands_no_workload(repo, change):
    def app(volume="data", **spec):
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": volume}}]
        pod = {"volumes": volumes}
        return obj("Deployment", "app", "shop", "apps/v1", spec={"template": {"spec": pod}, **spec})

    after = {
        "another claim": [app(volume="new"), claim("new", "shop")],
        "stopped": [app(replicas=0)],
    }
    files = {"cluster/all.yaml": flux("apps"), "apps/all.yaml": [app(), claim("data", "shop")]}

    assert repo.diff(files, {"apps/all.yaml": after[change]})["breaks"] == []
