"""What a denial, a warning, a plan and a diagnosis say of a loss."""

import pytest

from tests.support.worlds.storage import claim, confirm, protect
from tests.support.worlds.world import WIDGET, World
from webhook.cli.plan.output import mermaid, plan_json
from webhook.cli.plan.text import show_plan
from webhook.cli.status.confirmations import decisions
from webhook.cli.terminal import Terminal
from webhook.diagnosis.diagnose import diagnose, objects_involved
from webhook.diagnosis.symptoms import Symptoms
from webhook.formatting.text import size_in_words
from webhook.graph import refs
from webhook.messages.verdicts import EVENT_CHARACTERS, explain
from webhook.planning.plan import Plan

HOME = refs.namespace_ref("acme")


@pytest.fixture
def world():
    world = World()
    protect(world, world.namespace("acme"))
    world.database = world.add(WIDGET, "acme/db")
    world.data = claim(world, "acme/data", "100Gi", owners=[world.database])
    return world


def plan_of(world, ref):
    return Plan(world.view(enforce_all=True), world.graph.get(ref))


@pytest.mark.parametrize(
    ("size", "words"), [(512, "512"), (1024, "1Ki"), (5 * 10**9, "4.7Gi"), (3 * 1024**4 // 2, "1.5Ti")]
)
def test_a_size_is_written_as_kubernetes_writes_it(size, words):
    assert size_in_words(size) == words


def test_a_denial_says_what_is_lost_then_the_way_back_then_the_way_on(world):
    claim(world, "acme/logs", "30Gi", owners=[world.database])
    child = world.kustomization("flux/db", world.database)
    world.kustomization("flux/all", child)

    assert explain(world.judge(child)) == [
        "deleting Kustomization flux/db would destroy 2 PersistentVolumeClaims (130Gi), which are protected.",
        "  PersistentVolumeClaim acme/data (100Gi): the data on its volume.",
        "  PersistentVolumeClaim acme/logs (30Gi): the data on its volume.",
        "  It prunes Widget acme/db > PersistentVolumeClaim acme/data, which is protected.",
        "  If a commit removed it by mistake, revert that commit.",
        "  If it is meant, confirm the loss. This shows it, and asks for a reason:",
        "    pruneguard confirm kustomization/db -n flux",
        '  Or annotate the Kustomization with pruneguard.io/confirm-delete="<reason>".',
    ]


def test_a_denial_of_many_losses_and_holds_fits_an_event_and_counts_them_all(world):
    world.cluster("acme/prod")
    for number in range(200):
        claim(world, f"acme/data-{number}", "1Gi")

    message = "\n".join(explain(world.judge(HOME)))

    assert len(message) <= EVENT_CHARACTERS
    assert "1 Cluster and 201 PersistentVolumeClaims (300Gi)" in message
    assert message.index("pruneguard confirm namespace/acme") < message.index("delete cluster prod")


def test_a_delete_within_a_deletion_names_that_deletions_root(world):
    world.start_deleting(HOME)

    assert "    pruneguard confirm namespace/acme" in explain(world.judge(world.data))


@pytest.mark.parametrize("name", ["short", "long" * 50])
@pytest.mark.parametrize("kinds", [0, 6])
def test_without_the_label_a_loss_is_one_line(name, kinds):
    named = [f"AVeryLongKindOfManagedResource{number}.example.com" for number in range(kinds)]
    world = World(
        f"{{version: 1, name: x, irreplaceable: [{{kind: [{', '.join(['A', *named])}], loses: x}}]}}"
    )
    world.namespace("acme")
    claim(world, f"acme/{name}")
    for kind in named:
        world.add(kind, "acme/x")

    (line,) = explain(world.judge(HOME))

    assert line.startswith("this destroys ")
    assert len(line) <= 120


def test_a_plan_shows_the_losses_first_and_how_to_confirm(world, capsys):
    confirm(world, claim(world, "acme/old", "1Gi"))
    protect(world, claim(world, "acme/cache", "2Gi"), "false")
    plan = plan_of(world, HOME)

    show_plan(Terminal(), plan, [])

    shown = capsys.readouterr().out.splitlines()
    assert shown[:4] == [
        "Deleting Namespace acme destroys 3 PersistentVolumeClaims (103Gi) for good:",
        "  PersistentVolumeClaim acme/data (100Gi): the data on its volume  (protected)",
        "  PersistentVolumeClaim acme/old (1Gi): the data on its volume  (confirmed)",
        "  PersistentVolumeClaim acme/cache (2Gi): the data on its volume",
    ]
    assert "  pruneguard confirm namespace/acme" in shown
    assert [(one["bytes"] >> 30, one["protected"], one["confirmed"]) for one in plan_json(plan)["loses"]] == [
        (100, True, False),
        (2, False, False),
        (1, True, True),
    ]
    assert "3 PersistentVolumeClaims" in "".join(mermaid(plan, partial=False))


def test_a_confirmed_root_does_not_cover_a_step_outside_it(world):
    cluster = world.cluster("acme/prod")
    plan = plan_of(world, confirm(world, refs.Ref(refs.SECRET, "acme", "prod-ca")))

    assert cluster not in plan.taken
    assert [hold.dependent.ref for hold in plan.holds_without_step] == [cluster]


def test_a_step_that_goes_ahead_of_a_confirmed_root_gets_its_reason(world):
    world.cluster("acme/prod")
    plan = plan_of(world, confirm(world, HOME, "it has left"))

    assert plan.unconfirmed == {}
    assert [plan.reason_to_pass_on(step) for step in plan.steps] == ["it has left", ""]


def test_why_names_the_loss_that_a_deletion_waits_for(world):
    view, starts = world.view(), world.graph.find([world.start_deleting(HOME)])

    (cause,) = diagnose(view, objects_involved(view, starts), Symptoms(webhook_registered=True))

    assert cause.code == "loss-unconfirmed"
    assert "PersistentVolumeClaim acme/data (100Gi)" in cause.message
    assert [repair.commands for repair in cause.repairs] == [(), ("pruneguard confirm namespace/acme",)]


def test_only_a_deletion_that_has_begun_awaits_a_decision_and_only_until_it_is_confirmed(world):
    root = world.kustomization("flux/db", world.database)
    assert not any(decisions(world.view(), None, []))

    world.start_deleting(root)
    (decision,) = decisions(world.view(), None, [])
    assert decision.head == f"{root} would destroy PersistentVolumeClaim acme/data (100Gi)"
    assert decision.fields["confirm"] == "pruneguard confirm kustomization/db -n flux"
    assert "suspend" in decision.details[1]

    confirm(world, root)
    assert not any(decisions(world.view(), None, []))
