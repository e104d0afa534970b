"""Plans: their order, what they suspend, and how they read."""

import json
import re

import pytest

from tests.support.worlds.storage import confirm
from tests.support.worlds.world import APPLICATION, FINALIZER, KUSTOMIZATION, WIDGET, World, beside
from webhook.cli.plan.output import mermaid, plan_json
from webhook.cli.plan.text import show_plan
from webhook.cli.terminal import Terminal
from webhook.graph import refs
from webhook.graph.fields import merged
from webhook.graph.records import ReleaseContents
from webhook.planning.plan import Plan, Recreation
from webhook.planning.suspension import (
    SUSPENDED,
    UnsuspendedCatalog,
    deletion_patch,
    suspend_patch,
    undo_patch,
)

HOSTILE = '[red]x[/red]\x1b[2J"]\nclick n0 <b>:smile:'


@pytest.fixture
def world():
    world = World()
    world.home = world.namespace("org", None)
    world.prod = world.cluster("org/prod")
    return world


def plan_of(world, ref):
    return Plan(world.view(enforce_all=True), world.graph.get(ref))


def order(plan):
    return [[step.node.ref for step in steps] for steps in plan.rounds]


def shown(plan, capsys):
    show_plan(Terminal(), plan, [])
    return capsys.readouterr().out


def test_each_kustomization_above_a_step_is_suspended_outermost_first(world):
    inner = world.kustomization("flux/a", world.home, world.prod)
    outer = world.kustomization("flux/b", inner)

    plan = plan_of(world, outer)

    assert order(plan) == [[world.prod], [outer]]
    assert ([node.ref for node in plan.suspensions], plan.obstacles) == ([outer, inner], [])


def test_a_kustomization_that_git_would_put_back_is_an_obstacle(world):
    inner = world.kustomization("flux/a", world.home, world.prod)
    outer = world.kustomization("flux/b", inner)

    assert plan_of(world, inner).obstacles == [Recreation(*world.graph.find([inner, outer]))]


def test_a_kustomization_that_applies_itself_is_no_obstacle(world):
    root = world.kustomization("flux/self")
    world.kustomization("flux/self", root, world.home, world.prod)
    world.mark(root, "labels", {"kustomize.toolkit.fluxcd.io/name": "self"})

    plan = plan_of(world, root)

    assert ([node.ref for node in plan.suspensions], plan.obstacles) == ([root], [])


def test_a_release_is_not_torn_down_behind_its_installers_back(world):
    release = world.release("org/web", world.add(refs.CONFIG_MAP, "org/web"))
    world.add("HelmRelease.helm.toolkit.fluxcd.io", "org/web", spec={})

    [obstacle] = plan_of(world, release).obstacles

    assert obstacle.advice.startswith("HelmRelease org/web would install Helm release org/web again")


def test_a_guess_orders_what_goes_anyway_but_adds_nothing_to_the_delete(world):
    inside = world.add(WIDGET, "org/inside", finalizers=["backup.io/keep"])
    world.add(WIDGET, "elsewhere/outside", finalizers=["backup.io/keep"])
    release = world.release("org/widgets", *world.operator("org/widgets"), inside)

    plan = plan_of(world, release)

    assert (plan.verdict.outcome, order(plan)) == ("defer", [[inside], [release]])


def test_a_namespace_that_a_pre_delete_hook_needs_is_no_early_step(world):
    space = world.namespace("apps", None)
    widget = world.add(WIDGET, "apps/one", finalizers=[FINALIZER])
    members = [*world.operator("org/widgets"), space]
    release = world.release("org/widgets", *members)
    assert order(plan_of(world, release)) == [[widget], [space], [release]]

    world.graph.release_contents[release] = ReleaseContents(
        world.graph.get(release).uid, frozenset(members), frozenset([space])
    )

    assert order(plan_of(world, release)) == [[widget], [release]]


def test_an_unfinished_uninstall_is_planned_as_a_new_one(world):
    release = world.release("org/keys", beside(world.prod, refs.SECRET, "-ca"), status="uninstalling")
    confirm(world, world.prod)

    plan = plan_of(world, release)

    assert (plan.verdict.outcome, order(plan)) == ("deny", [[world.prod], [release]])


def test_a_step_outside_the_cascade_is_marked_with_what_it_takes(world, capsys):
    confirm(world, world.prod)
    plan = plan_of(world, beside(world.prod, refs.SECRET, "-ca"))

    assert [step["outside"] for step in plan_json(plan)["steps"]] == [True, False]
    assert re.search(r"1\. Delete Cluster org/prod.*\n +OUTSIDE .* 1 Machine", shown(plan, capsys))


def test_bulk_is_folded_and_every_object_is_counted_once(world, capsys):
    for number in range(500):
        world.add(refs.CONFIG_MAP, f"org/settings-{number}")
    plan = plan_of(world, world.home)

    text = shown(plan, capsys)

    def size(branch):
        return 1 + branch.folded.total() + sum(map(size, branch.children))

    assert size(plan.tree) == len(world.bodies)
    assert "500 ConfigMaps" in text
    assert "Secret org/prod-kubeconfig  (needed)" in text
    assert text.count("\n") < 25


def test_names_stay_text(world, capsys):
    plan = plan_of(world, world.add(refs.CLUSTER_ROLE, HOSTILE.replace("/", "")))

    text, diagram = shown(plan, capsys), list(mermaid(plan, partial=False))

    assert r'[red]x[red]\x1b[2J"]\nclick n0 <b>:smile:' in text
    assert "\x1b" not in text
    assert re.fullmatch(r'  n0\["([\w ,./-]|#\d+;)+"\]', diagram[1])


def test_a_terminal_gets_colour(world, capsys):
    terminal = Terminal()
    terminal.console = type(terminal.console)(force_terminal=True, color_system="standard", no_color=False)

    show_plan(terminal, plan_of(world, world.home), [])

    assert "\x1b[1;31mwould refuse it" in capsys.readouterr().out


def test_the_diagram_draws_the_cascade_the_needs_and_the_steps(world):
    diagram = "\n".join(mermaid(plan_of(world, world.home), partial=True))

    [cluster] = re.findall(r'n0 --> (n\d+)\["Step 1 - Cluster org/prod"\]', diagram)
    [secret] = re.findall(r'n0 --> (n\d+)\["Secret org/prod-kubeconfig"\]', diagram)
    assert f"{cluster} -. needs .-> {secret}" in diagram
    assert "partial" in diagram


def test_a_name_is_not_taken_for_the_diagrams_direction(world):
    _, box = mermaid(plan_of(world, world.add(refs.CLUSTER_ROLE, "direction TB")), partial=False)

    assert box == '  n0["Step 1 - ClusterRole direction#32;TB"]'


@pytest.mark.parametrize("name", ["a", "a" * 230], ids=["many edges", "long names"])
def test_a_fleets_diagram_is_cut_to_mermaids_limits_and_keeps_its_top(world, name):
    def tenant(space):
        return world.kustomization(
            f"flux/{space}", world.namespace(space, None), world.cluster(f"{space}/{name}")
        )

    def group(path, members):
        return world.kustomization(f"flux/{path}", *members)

    regions = [
        group(f"r{a}", [group(f"z{a}{b}", [tenant(f"t{a}{b}{c}") for c in range(4)]) for b in range(5)])
        for a in range(5)
    ]

    diagram = "\n".join(mermaid(plan_of(world, group("root", regions)), partial=True))

    assert diagram.count("->") <= 500
    assert len(diagram) <= 50_000
    assert all(words in diagram for words in ("flux/r4", "more than can be drawn", "-. needs .->"))


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        pytest.param(KUSTOMIZATION, {"prune": True, "dependsOn": [{"name": "base"}]}, id="a Kustomization"),
        pytest.param(APPLICATION, {"syncPolicy": {"automated": {"selfHeal": True}}}, id="an Application"),
        pytest.param("ApplicationSet.argoproj.io", {"templatePatch": "spec: {}"}, id="an ApplicationSet"),
        pytest.param("ResourceSet.fluxcd.controlplane.io", {"resources": []}, id="a ResourceSet"),
    ],
)
def test_a_suspension_is_undone_however_often_the_teardown_was_interrupted(kind, spec):
    body = {"metadata": {"annotations": {}}, "spec": spec}
    changed = body
    for _ in range(2):
        changed = merged(merged(changed, suspend_patch(kind, changed)), deletion_patch(kind))

    assert changed["spec"] != spec
    assert merged(changed, undo_patch(kind, changed)) == body


def test_a_kustomization_that_a_teardown_suspended_is_planned_as_it_was(world):
    root = world.kustomization("flux/a", world.home, world.prod)
    world.bodies[root] = merged(world.bodies[root], suspend_patch(KUSTOMIZATION, world.bodies[root]))
    assert order(plan_of(world, world.sync(root))) == [[root]]

    world.catalog = UnsuspendedCatalog(world.catalog)

    assert order(plan_of(world, world.sync(root))) == [[world.prod], [root]]


def test_a_forged_annotation_changes_no_other_field():
    record = json.dumps({"version": 1, "spec": {"prune": True, "serviceAccountName": "admin"}})

    patch = undo_patch(KUSTOMIZATION, {"metadata": {"annotations": {SUSPENDED: record}}})

    assert patch["spec"] == {"suspend": None, "dependsOn": None}
