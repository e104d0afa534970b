"""An ApplicationSet whose generator finds nothing, and an Application whose folder is emptied."""

import pytest

from lab.api import address
from lab.scenarios.fleet import Apps
from lab.scenarios.objects import wait_until_present
from lab.scenarios.operators.applied_operator import set_mode
from lab.scenarios.protection import wait_until_listed
from lab.standins.metadata import manifest
from lab.wait import wait_for
from tests.e2e.argocd.conftest import ONLY_REAL
from tests.support.mass_prunes import (
    confirm_as_advised,
    wait_until_held,
    wait_until_nothing_is_pending,
    wait_until_sent,
)


def generated(lab, repo, apps):
    """Deploy each app by an Application of one set. Returns the set, and a function that changes its list."""

    def generators(names):
        return [{"list": {"elements": [{"name": name} for name in names]}}]

    repo.commit(apps.manifests)
    [generator] = generators(apps.names)
    root = lab.api.create(repo.application_set("set", generator, repo.application("{{name}}")))
    apps.remember()
    repo.wait_until_ready()
    return root, lambda names: lab.api.patch(*address(root), {"spec": {"generators": generators(names)}})


@pytest.mark.twin
def test_unguarded_an_empty_generator_takes_every_app_and_its_data(lab, no_guard, repo):
    apps = Apps(lab, repo.namespace, 20, with_data=4)
    _, generate = generated(lab, repo, apps)

    generate([])

    apps.wait_until_gone(apps.names)
    assert (len(apps.harmed()), apps.lost_claims()) == (20, 4)


def test_an_empty_generator_costs_two_apps_at_most_and_no_data(lab, guard, repo, real):
    set_mode(lab, repo.namespace, "enforce")
    count = 20 if real else 13
    apps = Apps(lab, repo.namespace, count, with_data=4)
    root, generate = generated(lab, repo, apps)

    generate([])

    message = wait_until_held(lab, root, f"{count} of its {count} workloads")
    wait_until_listed(
        lab, *(one for one in repo.applications() if "deletionTimestamp" not in one["metadata"])
    )
    guard.stop()
    repo.refresh(root)
    wait_for(lambda: "failed calling webhook" in str(repo.status(root)), "a try while pruneguard is down")
    guard.start()
    assert (len(apps.harmed()) <= 2, apps.lost_claims()) == (True, 0)

    generate(apps.names)
    wait_until_nothing_is_pending(lab, repo.namespace)
    repo.wait_until_ready()
    wait_until_present(lab, *apps.objects())
    assert (len(apps.harmed()) <= 2, apps.lost_claims()) == (True, 0)

    generate(apps.names[:-3])
    apps.wait_until_gone(apps.names[-3:])

    generate([])
    wait_until_sent(lab, repo.applications())
    confirm_as_advised(lab, message)
    apps.wait_until_gone(apps.names)


@ONLY_REAL
def test_an_application_that_is_emptied_loses_nothing_until_that_is_confirmed(lab, guard, repo):
    set_mode(lab, repo.namespace, "enforce")
    apps, other = Apps(lab, repo.namespace, 13), manifest("v1/ConfigMap", "other", repo.namespace)
    repo.commit({"shop": apps.objects()})
    root = lab.api.create(repo.application("shop"))
    apps.remember()
    repo.wait_until_ready()

    repo.commit({"shop": [other]}, wait=False)

    wait_until_held(lab, root, "13 of its 13 workloads")
    wait_until_present(lab, other)
    repo.commit({"shop": apps.objects()})
    wait_until_nothing_is_pending(lab, repo.namespace)
    assert apps.harmed() == []

    repo.commit({"shop": apps.objects(apps.names[3:])})
    apps.wait_until_gone(apps.names[:3])

    repo.commit({"shop": [other]}, wait=False)
    wait_until_sent(lab, apps.objects())
    confirm_as_advised(lab, wait_until_held(lab, root, "13 of its 13 workloads"))
    apps.wait_until_gone(apps.names)
