"""The Crossplane profile, on objects with the fields, finalizers and owners that its source gives them."""

import pytest

from tests.support.worlds.storage import serve
from tests.support.worlds.world import World, may
from webhook.graph import refs

MANAGED = "finalizer.managedresource.crossplane.io"
GARBAGE_COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector"


def config(world, kind, path, category="providerconfig", secret_in="crossplane", **options):
    serve(world, kind, category, namespaced="/" in path)
    credentials = {"source": "Secret", "secretRef": {"name": "cloud", "namespace": secret_in}}
    return world.add(kind, path, spec={"credentials": credentials}, **options)


def bucket(world, group, path, reference, labels=None, **spec):
    serve(world, f"Bucket.s3.{group}", "managed", namespaced="/" in path)
    spec = {"forProvider": {}, "providerConfigRef": {"name": "default", **reference}, **spec}
    return world.add(f"Bucket.s3.{group}", path, finalizers=[MANAGED], labels=labels, spec=spec)


def claimed_bucket(world, **spec):
    """A resource of v1: cluster-scoped, and made for a claim in the enforced namespace."""
    return bucket(world, "aws.upbound.io", "logs", {}, {"crossplane.io/claim-namespace": "team"}, **spec)


@pytest.fixture
def world():
    world = World()
    world.team, world.system = world.namespace("team"), world.namespace("crossplane", None)
    world.shared, world.own = (world.add(refs.SECRET, f"{name}/cloud") for name in ("crossplane", "team"))
    return world


@pytest.mark.parametrize("category", ["providerconfig", "provider"])
@pytest.mark.parametrize(
    ("policies", "outcome"),
    [
        ({}, "deny"),
        ({"deletionPolicy": "Delete", "managementPolicies": ["*"]}, "deny"),
        ({"deletionPolicy": "Orphan", "managementPolicies": ["*"]}, "allow"),
        ({"managementPolicies": ["Observe"]}, "allow"),
    ],
)
def test_in_v1_credentials_are_held_for_a_resource_that_deletes(world, category, policies, outcome):
    provider_config = config(world, "ProviderConfig.aws.upbound.io", "default", category)
    claimed_bucket(world, **policies)

    assert [world.outcome(one) for one in (provider_config, world.shared, world.system)] == [outcome] * 3


def test_a_provider_config_that_is_in_use_waits_by_itself_but_its_secret_does_not(world):
    in_use = config(world, "ProviderConfig.aws.upbound.io", "default", finalizers=["in-use.crossplane.io"])
    claimed_bucket(world)
    assert world.outcome(in_use) == "allow"

    world.start_deleting(in_use)

    assert world.outcome(world.shared) == "deny"


def test_in_v2_the_reference_names_its_kind_in_the_resources_own_provider(world):
    config(world, "ClusterProviderConfig.aws.m.upbound.io", "default")
    others = [
        config(world, "ProviderConfig.aws.m.upbound.io", "team/default", secret_in="team"),
        config(world, "ClusterProviderConfig.gcp.m.upbound.io", "default"),
    ]
    bucket(world, "aws.m.upbound.io", "team/logs", {"kind": "ClusterProviderConfig"})

    assert world.outcome(world.shared) == "deny"
    assert [world.outcome(one) for one in (*others, world.own)] == ["allow"] * 3


def test_in_v2_a_namespace_may_go_and_keeps_what_the_resource_needs_until_that_has_gone(world):
    provider_config = config(world, "ProviderConfig.aws.m.upbound.io", "team/default", secret_in="ignored")
    serve(world, "ProviderConfigUsage.aws.m.upbound.io", "providerconfig")
    logs = bucket(world, "aws.m.upbound.io", "team/logs", {"kind": "ProviderConfig"})
    usage = world.add("ProviderConfigUsage.aws.m.upbound.io", f"team/{world.metadata(logs)['uid']}")
    providers = (provider_config, world.own, usage)
    assert not any(world.judge(one).refuses for one in (world.team, usage))

    world.start_deleting(world.team)

    assert [world.outcome(one) for one in providers] == ["deny"] * 3
    world.remove(logs)
    assert [world.outcome(one) for one in providers] == ["allow"] * 3


def test_of_two_providers_the_one_whose_revision_owns_the_crd_is_held(world):
    logs = claimed_bucket(world)
    revisions = [world.add("ProviderRevision.pkg.crossplane.io", name) for name in ("s3-1a2b", "rds-3c4d")]
    s3, rds = (
        world.operator(f"crossplane/{one.name}", rules=[may("*", "*")], owners=[one])[0] for one in revisions
    )
    definition = world.crd(logs.kind)
    world.metadata(definition)["ownerReferences"] = [world.owner_reference(revisions[0])]
    world.sync(definition)

    # The revision of a deleted Provider goes first, and the garbage collector takes the rest in any order.
    world.remove(*revisions)

    assert [world.outcome(one, user=GARBAGE_COLLECTOR) for one in (s3, rds)] == ["deny", "allow"]


def test_crossplane_itself_is_held_for_a_claim(world):
    world.operator("crossplane/crossplane", rules=[may("*", "*")])
    world.add("Database.example.org", "team/orders", finalizers=["finalizer.apiextensions.crossplane.io"])

    assert world.outcome(world.system) == "deny"
