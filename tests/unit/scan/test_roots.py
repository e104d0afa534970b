"""Which roots a scan names, which of them are findings, and what it says to label."""

import pytest

from tests.support.worlds.scanning import scanned, whole_cluster, with_operator
from tests.support.worlds.storage import claim, protect, volume_of
from tests.support.worlds.world import APPLICATION, CLUSTER, FLUX, WIDGET
from webhook.graph import refs
from webhook.graph.names import MODE, PROTECT
from webhook.graph.refs import Ref, namespace_ref


def stranding(world, **options):
    risks = scanned(world, **options).risks
    return {risk.root: [one.dependent.ref for one in risk.strands] for risk in risks if risk.strands}


def labels(world):
    return {one.namespace.name: one.labels for one in scanned(world).opt_ins}


def test_each_root_that_takes_the_controller_would_strand_its_resource():
    world = with_operator()
    above = world.kustomization("ops/all", world.parts[3])

    assert stranding(world) == {root: [world.widget] for root in (world.ops, world.operator_release, above)}


@pytest.mark.parametrize(
    ("mode", "registered", "is_finding", "advice"),
    [
        pytest.param(None, True, True, "audit", id="not opted in"),
        pytest.param("audit", True, True, "enforce", id="only audited"),
        pytest.param("enforce", False, True, None, id="labelled, but with no webhook"),
        pytest.param("enforce", True, False, None, id="guarded"),
        pytest.param("off", False, False, None, id="switched off on purpose"),
    ],
)
def test_a_risk_is_a_finding_until_it_is_guarded_or_accepted(mode, registered, is_finding, advice):
    world = with_operator(mode)

    assert scanned(world, registered=registered).has_findings == is_finding
    assert labels(world) == ({"tenant": (f"{MODE}={advice}",)} if advice else {})


def test_a_webhook_that_is_down_guards_nothing():
    world = with_operator("enforce")
    client = {"service": {"namespace": "pruneguard-system", "name": "pruneguard"}}
    world.add(refs.VALIDATING_WEBHOOKS, "pruneguard", webhooks=[{"clientConfig": client}])

    assert not scanned(world, registered=True).exposure.is_guarding


def test_an_enforced_namespace_is_not_called_exposed_by_a_user_who_cannot_see_the_registration():
    world = with_operator("enforce")
    world.graph.unread[refs.VALIDATING_WEBHOOKS] = "forbidden"

    assert not scanned(world).has_findings


def test_a_cluster_scoped_resource_is_opted_in_through_its_controllers_namespace():
    world = whole_cluster()
    world.namespace("ops", None)
    world.crd(world.finalized(WIDGET, "one").kind)
    world.operator("ops/widgets")

    assert labels(world) == {"ops": (f"{MODE}=audit",)}


def test_a_release_that_takes_both_sides_at_once_counts_though_the_webhook_would_order_it():
    world = with_operator()
    world.release("ops/widgets", world.widget)

    assert stranding(world)[world.operator_release] == [world.widget]


@pytest.mark.parametrize(("wave", "strands"), [(1, False), (0, True), (-1, True)])
def test_argo_cd_is_trusted_where_its_waves_delete_the_resource_first(wave, strands):
    world = with_operator()
    resources = [
        {
            "group": ref.kind.partition(".")[2],
            "kind": ref.short_kind,
            "namespace": ref.namespace,
            "name": ref.name,
        }
        | {"syncWave": number}
        for ref, number in ((world.widget, wave), (world.parts[0], 0))
    ]
    application = world.add(
        APPLICATION,
        "ops/app",
        finalizers=["resources-finalizer.argocd.argoproj.io"],
        spec={"destination": {"server": "https://kubernetes.default.svc"}},
        status={"resources": resources},
    )

    assert (application in stranding(world)) == strands


def test_a_kustomization_that_prunes_its_own_controller_would_strand_itself():
    world = whole_cluster()
    parts = world.operator("flux-system/kustomize-controller", group=FLUX, resource="kustomizations")
    root = world.kustomization("flux-system/all", *parts)
    world.metadata(root)["finalizers"] = ["finalizers.fluxcd.io"]
    world.sync(root)

    assert stranding(world) == {root: [root]}


def test_a_cluster_takes_its_own_secrets_in_time_but_its_namespace_does_not():
    world = whole_cluster()
    home, cluster = world.namespace("acme", None), world.cluster("acme/prod")
    roots = {home, world.kustomization("flux-system/acme", cluster), world.crd(CLUSTER)}

    assert stranding(world) == {home: [cluster]}
    assert {risk.root for risk in scanned(world).risks if risk.destroys} == roots


def test_a_release_that_takes_a_webhook_with_its_backend_strands_nothing():
    world = whole_cluster()
    home, service = world.namespace("policy", None), world.add(refs.SERVICE, "policy/hook")
    webhook = {"rules": [{}], "clientConfig": {"service": {"namespace": "policy", "name": "hook"}}}
    registration = world.add(refs.VALIDATING_WEBHOOKS, "policy", webhooks=[webhook])
    world.release("policy/all", service, registration)

    assert stranding(world) == {home: [registration]}


def test_neither_a_guess_nor_an_accepted_risk_is_reported():
    world = with_operator()
    world.override(world.widget)
    world.finalized(WIDGET, "tenant/two", "another.io/cleanup")

    assert stranding(world) == {}


def test_a_loss_is_shown_and_is_no_finding():
    world = whole_cluster()
    for name in ("shop", "scratch", "default"):
        world.namespace(name, None)
        claim(world, f"{name}/data")
    protect(world, namespace_ref("scratch"), "false")

    found = scanned(world)

    [risk] = found.risks
    assert (risk.root.name, risk.destroys[0].node.ref) == ("shop", Ref(refs.CLAIM, "shop", "data"))
    assert not found.has_findings
    assert labels(world) == {"shop": (f"{MODE}=audit", f"{PROTECT}=true")}


def test_one_namespace_sees_what_outside_roots_would_do_to_it_alone():
    world = with_operator()
    world.namespace("other", None)
    world.finalized(WIDGET, "other/two")

    found = scanned(world, only="tenant")

    assert stranding(world, only="tenant")[world.ops] == [world.widget]
    assert [one.namespace for one in found.opt_ins] == [world.home]
    assert [one.objects for one in found.finalizers] == [[world.widget]]


def test_a_longhorn_volume_is_judged_in_the_mode_of_its_claim_as_by_the_webhook():
    world = whole_cluster()
    storage = world.namespace("longhorn-system", "audit")
    protect(world, world.namespace("shop", "enforce"))
    status = {"kubernetesStatus": {"pvName": volume_of(claim(world, "shop/data")).name, "namespace": "shop"}}
    world.add("Volume.longhorn.io", "longhorn-system/pvc-1", status=status)

    found = scanned(world, registered=True)

    [risk] = (one for one in found.risks if one.root == storage)
    assert [found.exposure.is_refused(risk, loss) for loss in risk.destroys] == [True]
    assert world.judge(storage).refuses and not world.judge(storage).audit
