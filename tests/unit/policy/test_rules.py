"""`judge` takes any rule, and a delete can have several roots."""

from tests.support.worlds.world import World, beside
from webhook.graph import refs
from webhook.graph.names import Mode
from webhook.messages.verdicts import explain
from webhook.needs.cascade import Cascade, together
from webhook.planning.plan import Plan
from webhook.policy.findings import Finding
from webhook.policy.judge import judge
from webhook.policy.rules import RULES
from webhook.policy.verdict import Delete


def keep_config_maps(case, findings):
    yield from findings
    for ref in case.cascade.nodes:
        if ref.kind == refs.CONFIG_MAP:
            yield Finding(chain=case.cascade.path(ref), reason="nobody can write again", mode=Mode.ENFORCE)


def test_a_rule_whose_findings_have_no_dependent_refuses_and_is_explained():
    world = World()
    namespace = world.namespace("shop")
    world.add(refs.CONFIG_MAP, "shop/settings")
    delete = Delete(world.graph.get(namespace))

    verdict = judge(world.view(), delete, rules=(keep_config_maps, *RULES))

    assert (judge(world.view(), delete).outcome, verdict.outcome) == ("allow", "deny")
    assert explain(verdict)[:3] == [
        "deleting Namespace shop would remove ConfigMap shop/settings.",
        "  It holds ConfigMap settings,",
        "  which nobody can write again.",
    ]


def test_the_cascade_of_several_roots_takes_what_they_own_together():
    world = World()
    world.namespace("shop")
    owners = [world.add(refs.CONFIG_MAP, f"shop/{name}") for name in "ab"]
    child = world.add(refs.SECRET, "shop/child", owners=owners)
    first, second = world.graph.find(owners)

    assert child not in Cascade(world.view(), first)
    assert child in Cascade(world.view(), together([first, second]))


def test_a_plan_for_several_roots_orders_them_among_themselves():
    world = World()
    namespace, other = world.namespace("tenant"), world.namespace("other")
    cluster = world.cluster("tenant/prod")
    roots = world.graph.find([namespace, cluster, other])

    plan = Plan(world.view(), together(roots))

    assert [[step.node.ref for step in steps] for steps in plan.rounds] == [[cluster], [namespace, other]]
    assert beside(cluster, refs.SECRET, "-ca") in {hold.provider.ref for hold in plan.holds}
