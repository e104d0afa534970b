"""A denial says how to get back, then how to go on, and proposes nothing that does harm."""

import pytest

from tests.support.worlds.argocd import app
from tests.support.worlds.storage import protect
from tests.support.worlds.world import APPLICATION, CLUSTER, DEPLOYMENT, FINALIZER, NOW, WIDGET, World, beside
from webhook.diagnosis.holds import hold_causes
from webhook.graph import refs
from webhook.graph.records import CascadeOverride, Controller, Observation, ReleaseContents, Uninstall
from webhook.messages.plans import steps_by_hand
from webhook.messages.verdicts import EVENT_CHARACTERS, explain
from webhook.needs.index import Needs
from webhook.planning.plan import Plan

HELM_RELEASE = "HelmRelease.helm.toolkit.fluxcd.io"
POOL = "Pool.example.com"


@pytest.fixture
def world():
    world = World()
    world.home, world.tenant = world.namespace("ops"), world.namespace("tenant")
    world.parts = world.operator("ops/widgets", group="*", resource="*")
    return world


def finalized(world, kind, path, **options):
    """An object with the operator's finalizer."""
    world.graph.records.put(Observation(kind, FINALIZER, (Controller(world.parts[0], "widgets", "x"),)))
    return world.add(kind, path, finalizers=[FINALIZER], **options)


def uninstalling(world, *members, revision=1):
    release = world.release("ops/widgets", *world.parts, *members, status="uninstalling", revision=revision)
    world.graph.records.put(Uninstall(release, world.graph.get(release).uid, "ana", NOW))
    return release


def denial(world, ref):
    verdict = world.judge(ref, user="ana")
    assert verdict.outcome == "deny"
    return [line.strip() for line in explain(verdict)]


def commands(world, ref):
    return [line for line in denial(world, ref) if line.startswith(("kubectl ", "helm ", "pruneguard "))]


def plan_of(world, ref):
    return Plan(world.view(enforce_all=True), world.graph.get(ref))


def order(plan):
    return [[step.node.ref for step in steps] for steps in plan.rounds]


def by_hand(world):
    return world.home


def by_a_commit(world):
    world.kustomization("flux/ops", world.home)
    return world.home


def by_an_uninstall(world):
    uninstalling(world, revision=7)
    return world.parts[0]


def by_a_helm_release(world):
    world.start_deleting(world.add(HELM_RELEASE, "ops/widgets"))
    return by_an_uninstall(world)


def by_a_deleted_kustomization(world):
    world.start_deleting(world.kustomization("flux/ops", *world.parts))
    return world.parts[0]


def by_a_terminating_namespace(world):
    world.start_deleting(world.home)
    return by_a_deleted_kustomization(world)


def by_the_garbage_collector(world):
    secret = beside(world.cluster("tenant/prod"), refs.SECRET, "-ca")
    world.remove(*(owner.ref for owner in world.graph.owners(world.graph.get(secret))))
    return secret


@pytest.mark.parametrize(
    ("sent", "way_back"),
    [
        (by_hand, "nothing to undo"),
        (by_a_commit, "revert that commit"),
        (by_an_uninstall, "helm -n ops rollback widgets 7"),
        (by_a_helm_release, "revert the change to HelmRelease ops/widgets"),
        (
            by_a_deleted_kustomization,
            """patch kustomization ops --type=merge -p '{"spec":{"suspend":true}}'""",
        ),
        (by_a_terminating_namespace, "Namespace ops cannot be kept"),
        (by_the_garbage_collector, "remove its ownerReferences"),
    ],
)
def test_the_way_back_comes_first_and_fits_what_sent_the_delete(world, sent, way_back):
    finalized(world, WIDGET, "tenant/one")

    back, on = " ".join(denial(world, sent(world))).split("If it is meant, ")

    assert way_back in back.partition("mistake")[2]
    assert "allow-delete" in on


@pytest.mark.parametrize("length", [5, 40, 63, 150])
def test_an_event_holds_all_the_advice_however_many_blockers_there_are(world, length):
    for number in range(60):
        finalized(world, WIDGET, f"tenant/{number:0{length}}")
    uninstalling(world)

    assert len("\n".join(explain(world.judge(world.parts[3], user="ana")))) <= EVENT_CHARACTERS
    back, *deletes, rest = commands(world, world.parts[3])
    assert (back, rest) == ("helm -n ops rollback widgets 1", "pruneguard plan release/widgets -n ops")
    assert deletes[0] == f"kubectl -n tenant delete widget {0:0{length}}"


def test_advice_that_cannot_fit_into_an_event_points_to_the_plan_in_time(world):
    for number in range(5):
        finalized(world, WIDGET, f"tenant/{number:0200}")
    uninstalling(world)

    message = "\n".join(explain(world.judge(world.parts[0], user="ana")))

    assert len(message) > EVENT_CHARACTERS
    assert "  pruneguard plan release/widgets -n ops\n" in message[:EVENT_CHARACTERS]


def test_a_deep_cascade_is_shortened_in_the_middle(world):
    finalized(world, WIDGET, "tenant/one")
    root = world.home
    for depth in range(40):
        root = world.kustomization(f"flux/level-{depth}", root)

    assert "level-37 > 36 more > Kustomization flux/level-0 > Namespace ops" in denial(world, root)[1]


class TestAFinalizerOnObjectsOfOthers:
    def test_is_removed_once_its_controller_has_stopped_and_they_stay(self, world):
        for name in ("kube-system", "shop"):
            finalized(world, refs.NAMESPACE, name)
        world.add(refs.POD, "ops/widgets-1", owners=[world.parts[0]])

        plan = plan_of(world, world.home)

        assert "vendor's clean-up" in " ".join(denial(world, world.home))
        assert commands(world, world.home) == [
            "kubectl -n ops scale deployment widgets --replicas=0",
            "kubectl -n ops wait pod widgets-1 --for=delete --timeout=5m",
            "kubectl patch namespace kube-system shop -p "
            "'metadata: {$deleteFromPrimitiveList/finalizers: [example.com/cleanup]}'",
        ]
        assert order(plan) == [[world.home]]
        assert [one for step in steps_by_hand(plan) for one in step.commands] == commands(world, world.home)

    @pytest.mark.parametrize(
        "kind", [refs.CRD, "PersistentVolume", "Gateway.gateway.networking.k8s.io", CLUSTER]
    )
    def test_never_leads_to_their_deletion(self, world, kind):
        finalized(world, kind, "theirs")

        assert [one.split()[1] for one in commands(world, world.home)[1:]] == ["patch"]
        assert order(plan_of(world, world.home)) == [[world.home]]

    def test_is_left_to_the_plan_if_they_are_many_so_that_the_review_stays_quick(self, world):
        names = [finalized(world, refs.NAMESPACE, f"n{number}").name for number in range(1000)]
        verdict = world.judge(world.home)
        verdict.needs.view.budget.steps = 500

        lines = explain(verdict)

        assert "vendor's clean-up" in " ".join(lines)
        assert commands(world, world.home) == ["pruneguard plan namespace/ops"]
        removals = steps_by_hand(plan_of(world, world.home))[-1].commands
        assert (len(removals), set(" ".join(removals).split()) >= set(names)) == (5, True)

    def test_is_overridden_on_the_controller_and_not_on_them(self, world):
        finalized(world, refs.NAMESPACE, "shop")
        release = world.graph.get(uninstalling(world))

        [cause] = hold_causes(Needs(world.view()), [release])

        assert cause.repairs[-1].commands[0].startswith("kubectl -n ops annotate deployment widgets ")

    def test_does_not_lead_to_the_deletion_of_their_owner_either(self, world):
        finalized(world, refs.NAMESPACE, "shop", owners=[world.add("Team.other.example", "shop")])

        assert not [one for one in commands(world, world.home) if " delete " in one]

    def test_waits_until_the_controllers_own_objects_have_gone(self, world):
        finalized(world, refs.NAMESPACE, "shop")
        widget = finalized(world, WIDGET, "tenant/one")
        finalized(world, refs.SECRET, "tenant/its-own", owners=[widget])
        delete, stop, remove = commands(world, world.home)
        assert (delete, "scale" in stop, "namespace shop" in remove) == (
            "kubectl -n tenant delete widget one",
            True,
            True,
        )

        world.start_deleting(widget)

        assert commands(world, world.home) == []


def test_what_would_take_a_system_namespace_is_never_proposed(world):
    system = world.namespace("kube-system", None)
    organization = finalized(world, "Tenant.example.com", "root")
    world.add(refs.NAMESPACE, system.name, owners=[organization])

    assert commands(world, world.home) == []
    assert order(plan_of(world, world.home)) == [[world.home]]
    assert "Namespace kube-system would go" in steps_by_hand(plan_of(world, world.home))[0].action


def test_a_delete_that_takes_a_system_namespace_has_no_safe_order(world):
    finalized(world, WIDGET, "default/one")
    plan = plan_of(world, world.kustomization("flux/all", world.namespace("default"), *world.parts))

    assert plan.steps == []
    assert steps_by_hand(plan)[0].action.startswith("Keep Namespace default")


@pytest.mark.parametrize(
    ("listed", "proposed"),
    [
        pytest.param(None, "tenant delete widget one", id="not while its record is unread"),
        pytest.param(False, "tenant delete widget one", id="not if its manifest disagrees"),
        pytest.param(True, "prod delete helmrelease db", id="only if its manifest agrees"),
    ],
)
def test_helm_annotations_lead_to_the_installer_of_a_release(world, listed, proposed):
    widget, claim = finalized(world, WIDGET, "tenant/one"), world.add("PersistentVolumeClaim", "prod/data")
    release = world.release("prod/db", widget, protect(world, claim, "false"))
    world.add(HELM_RELEASE, "prod/db")
    if listed is not None:
        members = frozenset([claim, widget] if listed else [claim])
        world.graph.release_contents[release] = ReleaseContents(
            world.graph.get(release).uid, members, frozenset()
        )

    assert commands(world, world.home) == [f"kubectl -n {proposed}"]
    assert (claim in plan_of(world, world.home).taken) is bool(listed)


def test_the_advice_to_delete_a_deployers_root_names_what_that_has_deployed(world):
    world.operator("ops/argocd-application-controller", group="argoproj.io", resource="applications")
    shop = app(world, "shop", has=[world.add(DEPLOYMENT, "tenant/shop")])
    world.namespace("argocd")

    advice = " ".join(explain(world.judge(world.home)))

    assert f"Deleting {shop} also deletes Deployment tenant/shop." in advice


class TestAnOwnerThatWouldReplaceTheBlocker:
    def test_is_deleted_in_its_place(self, world):
        pool = world.add(POOL, "general")
        for name in "ab":
            finalized(world, WIDGET, name, owners=[pool])

        assert commands(world, world.home) == ["kubectl delete pool general"]
        assert order(plan_of(world, world.home)) == [[pool], [world.home]]

    @pytest.mark.parametrize(
        ("kind", "path", "sibling"),
        [
            pytest.param(POOL, "tenant/set", APPLICATION, id="if it owns more than blockers"),
            pytest.param(POOL, "set", None, id="if it is outside the blocker's namespace"),
            pytest.param(
                "Ingress.networking.k8s.io", "tenant/set", None, id="if its kind is Kubernetes' own"
            ),
        ],
    )
    def test_is_only_named(self, world, kind, path, sibling):
        owner = world.add(kind, path)
        widget = finalized(world, WIDGET, "tenant/one", owners=[owner])
        if sibling:
            world.add(sibling, "tenant/other", owners=[owner])

        assert commands(world, world.home) == ["kubectl -n tenant delete widget one"]
        assert f"If its owner, {owner}, puts it back" in " ".join(denial(world, world.home))
        assert order(plan_of(world, world.home)) == [[widget], [world.home]]


class TestAWebhookThatItsControllerRegisters:
    @pytest.fixture(autouse=True)
    def registered(self, world):
        world.bodies[world.parts[2]]["rules"][0]["verbs"].append("create")
        world.sync(world.parts[2])
        world.service = world.add(refs.SERVICE, "ops/hook", spec={"selector": {"app": "widgets"}})
        webhook = {"clientConfig": {"service": {"namespace": "ops", "name": "hook"}}, "rules": [{}]}
        world.registration = world.add(refs.VALIDATING_WEBHOOKS, "policy", webhooks=[webhook])

    def test_is_deleted_once_that_has_done_its_other_work_and_stopped(self, world):
        widget = finalized(world, WIDGET, "tenant/one")

        plan = plan_of(world, world.home)

        assert commands(world, world.home) == [
            "kubectl -n tenant delete widget one",
            "kubectl -n ops scale deployment widgets --replicas=0",
            "kubectl delete validatingwebhookconfiguration policy",
        ]
        assert order(plan) == [[widget], [world.registration], [world.home]]
        assert [[node.ref for node in step.stop] for step in plan.steps] == [[], [world.parts[0]], []]

    def test_needs_no_stop_if_the_controller_may_not_create_it(self, world):
        world.bodies[world.parts[2]]["rules"][0]["verbs"].remove("create")
        world.sync(world.parts[2])

        assert commands(world, world.home) == ["kubectl delete validatingwebhookconfiguration policy"]

    def test_has_flux_suspended_before_the_controller_is_stopped(self, world):
        root = world.kustomization("flux/ops", *world.parts, world.service)

        assert "Do that in Git" in " ".join(denial(world, root))
        assert [node.ref for node in plan_of(world, root).suspensions] == [root]

    def test_is_left_to_the_user_if_the_controller_would_stay(self, world):
        plan = plan_of(world, world.kustomization("flux/ops", world.service))

        assert len(plan.steps) == 1
        assert steps_by_hand(plan)[0].action.startswith("Stop Deployment ops/widgets")


@pytest.mark.parametrize("reason", ["<reason>", '"<reason>"', " <REASON> "])
def test_the_placeholder_is_no_reason_and_the_denial_says_so(world, reason):
    widget = world.override(finalized(world, WIDGET, "tenant/one"), reason)

    assert f"On {widget} it says <reason>. Write your own reason there." in denial(world, world.home)


def test_the_placeholder_is_no_reason_in_a_stored_override_either(world):
    secret = beside(world.cluster("tenant/prod"), refs.SECRET, "-ca")
    gone = refs.Ref(WIDGET, "tenant", "gone")
    world.graph.records.put(
        CascadeOverride(gone, "1", "ana", "<reason>", {world.graph.get(secret).uid: secret}, NOW)
    )

    assert world.outcome(secret) == "deny"
