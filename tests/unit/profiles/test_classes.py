"""The profiles of Ingresses, Gateways and Karpenter's NodeClaims, which each name a class."""

import pytest

from tests.support.worlds.world import World, may
from webhook.graph import refs
from webhook.planning.order import safe_order

INGRESS, GATEWAY = "Ingress.networking.k8s.io", "Gateway.gateway.networking.k8s.io"
ALB = {"finalizers": ["ingress.k8s.aws/resources"]}


@pytest.fixture
def world():
    world = World()
    world.namespace("shop")
    return world


@pytest.mark.parametrize(
    ("metadata", "outcome"),
    [(ALB, "deny"), ({}, "allow"), (ALB | {"annotations": {"kubernetes.io/ingress.class": "alb"}}, "allow")],
    ids=["finalized", "no finalizer", "the annotation takes the class's place"],
)
def test_an_ingress_needs_its_class_and_the_parameters_of_that(world, metadata, outcome):
    parameters = world.add("IngressClassParams.elbv2.k8s.aws", "alb")
    reference = {"apiGroup": "elbv2.k8s.aws", "kind": "IngressClassParams", "name": "alb"}
    ingress_class = world.add(refs.INGRESS_CLASS, "alb", spec={"parameters": reference})
    world.add(INGRESS, "shop/web", spec={"ingressClassName": "alb"}, **metadata)

    assert (world.outcome(ingress_class), world.outcome(parameters)) == (outcome, outcome)


@pytest.mark.parametrize(
    ("finalizers", "outcome"),
    [([], "deny"), (["gateway-exists-finalizer.gateway.networking.k8s.io"], "allow")],
)
def test_a_gateway_needs_its_class_unless_that_waits_by_itself(world, finalizers, outcome):
    gateway_class = world.add(refs.GATEWAY_CLASS, "nlb", finalizers=finalizers)
    world.add(GATEWAY, "shop/edge", finalizers=["gateway.k8s.aws/nlb"], spec={"gatewayClassName": "nlb"})

    assert world.outcome(gateway_class) == outcome


def test_karpenter_outlasts_its_node_claims_which_go_with_their_pool(world):
    home, pool = world.namespace("karpenter"), world.add("NodePool.karpenter.sh", "general")
    parts = world.operator("karpenter/karpenter", rules=[may("karpenter.sh", "nodeclaims")])
    node_class = world.add(
        "EC2NodeClass.karpenter.k8s.aws", "al2", finalizers=["karpenter.k8s.aws/termination"]
    )
    world.add("NodeClaim.karpenter.sh", "general-x7", owners=[pool], finalizers=["karpenter.sh/termination"])
    release = world.release("karpenter/karpenter", *parts)

    rounds = safe_order(world.view(), world.graph.get(release)).rounds

    assert [world.outcome(one) for one in (release, home, node_class)] == ["deny", "deny", "allow"]
    assert [[step.node.ref for step in steps] for steps in rounds] == [[node_class, pool], [release]]
