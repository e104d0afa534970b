"""On a spoke a refused prune blocks its commit, so no hold may wait for that commit to be applied."""

import pytest
from msgspec.structs import replace

from tests.support.worlds.argocd import ON_SPOKE, app, refuse, statuses, track
from tests.support.worlds.world import FINALIZER, NOW, WIDGET, World
from webhook.graph import refs
from webhook.graph.records import Controller, Observation
from webhook.messages.verdicts import explain
from webhook.policy.spokes import STUCK_SECONDS
from webhook.postponed.reports import waiting_event


def remote_app(world, owners=()):
    spec = {"kubeConfig": {"inCluster": False, "secret": {"namespace": "org", "name": "access"}}}
    return world.add(
        "App.application.giantswarm.io", "org/edge", spec=spec, owners=owners, finalizers=["a/b"]
    )


@pytest.fixture
def world():
    """A remote App with the Secret that it needs. The Application `hub` tracks the Secret."""
    world = World()
    world.home, world.secret = world.namespace("org"), world.add(refs.SECRET, "org/access")
    world.user = remote_app(world)
    track(world, "hub", world.secret)
    return world


def of_an_owner(world):
    owner = world.add(WIDGET, "org/owner")
    track(world, "hub", owner)
    world.remove(world.user)
    remote_app(world, [owner])


def also_refused(world):
    track(world, "hub", world.user)
    [pending] = world.graph.records.all_pending()
    uid = world.graph.get(world.user).uid
    world.graph.records.put(replace(pending, target=world.user, uid=uid))


@pytest.mark.parametrize(
    ("dependent", "outcome"),
    [
        pytest.param(lambda w: track(w, "hub", w.user), "warn", id="passes if the commit may change it"),
        pytest.param(of_an_owner, "warn", id="or its owner"),
        pytest.param(lambda w: None, "deny", id="not if it was made by hand"),
        pytest.param(lambda w: track(w, "hub", w.home), "deny", id="even in the Application's Namespace"),
        pytest.param(lambda w: track(w, "another", w.user), "deny", id="not if it is another's"),
        pytest.param(
            lambda w: track(w, "hub", w.start_deleting(w.user)), "deny", id="not if the commit removes it"
        ),
        pytest.param(
            lambda w: track(w, "hub", w.start_deleting(w.user, at=NOW - 86400)),
            "deny",
            id="however long that takes",
        ),
        pytest.param(also_refused, "deny", id="nor if its own prune was refused"),
    ],
)
def test_the_second_prune_of_what_a_dependent_needs(world, dependent, outcome):
    refuse(world, world.secret, ON_SPOKE)
    dependent(world)

    assert world.outcome(world.secret, user=ON_SPOKE) == outcome


def test_the_first_prune_is_refused_and_no_delete_by_hand_is_advised(world):
    track(world, "hub", world.user)

    assert "The next attempt passes" in "\n".join(explain(refuse(world, world.secret, ON_SPOKE)))
    assert world.outcome(world.secret, user="ana") == "deny"
    assert "kubectl" not in waiting_event(world.view(), *statuses(world)).message


def test_the_hold_lasts_where_pruneguard_can_continue_the_sync(world):
    app(world, "hub", has=[world.user], drops=[world.secret])
    refuse(world, world.secret, ON_SPOKE)

    assert world.outcome(world.secret, user=ON_SPOKE) == "deny"


def test_an_account_goes_while_its_pod_is_stopping(world):
    account = world.add(refs.ACCOUNT, "org/app")
    world.start_deleting(world.add(refs.POD, "org/app", spec={"serviceAccountName": "app"}))
    track(world, "hub", account)

    assert [world.outcome(account, user=user) for user in ("ana", ON_SPOKE)] == ["deny", "warn"]


def test_a_namespace_never_gives_way(world):
    track(world, "hub", world.home, world.user)
    refuse(world, world.home, ON_SPOKE)

    assert world.outcome(world.home, user=ON_SPOKE) == "deny"


@pytest.mark.parametrize(
    ("deleted", "first_sent", "outcome"),
    [
        pytest.param(5, 0, "deny", id="waits for a deletion of the same commit"),
        pytest.param(86400, 86400, "deny", id="however long that takes"),
        pytest.param(STUCK_SECONDS + 1, 0, "warn", id="but not for one that was stuck before"),
    ],
)
def test_the_prune_of_an_operator(world, deleted, first_sent, outcome):
    operator = world.operator("org/widgets")[0]
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(operator, "widgets", "x"),)))
    widget = world.add(WIDGET, "org/one", finalizers=[FINALIZER])
    track(world, "hub", operator, world.start_deleting(widget))
    refuse(world, operator, ON_SPOKE)
    [pending] = world.graph.records.all_pending()
    world.graph.records.put(replace(pending, since=NOW - first_sent))
    world.start_deleting(widget, at=NOW - deleted)

    assert world.outcome(operator, user=ON_SPOKE) == outcome
