"""What helm-controller's uninstalls and Flux's prunes get while a release's objects change hands."""

import pytest

from tests.support.worlds import installations as flux
from tests.support.worlds import rollouts, storage
from tests.support.worlds.installations import HELM_CONTROLLER
from tests.support.worlds.rollouts import CONTROLLER, at
from tests.support.worlds.world import FINALIZER, NOW, WIDGET, World
from webhook.graph import refs
from webhook.graph.records import Controller, Deferral, Observation
from webhook.messages.verdicts import explain
from webhook.needs.controllers.inference import program_of
from webhook.policy.handover.adoption import adopter_of_release
from webhook.postponed.checks import status_of_delete
from webhook.postponed.record import Postponed
from webhook.postponed.reports import waiting_event


@pytest.fixture
def world():
    """An app with a claim, and an operator that has no mode and serves a Widget of the app's namespace."""
    world = World()
    world.home = world.namespace("app")
    world.namespace("ops", mode=None)
    world.claim, world.config = storage.claim(world, "app/data"), world.add(refs.CONFIG_MAP, "app/config")
    world.parts = world.operator("ops/widgets")
    world.deployment = world.parts[0]
    world.finalized(WIDGET, "app/widget")
    world.graph.records.put(Observation(WIDGET, FINALIZER, (Controller(world.deployment, "widgets", "x"),)))
    return world


@pytest.fixture(params=["unprotected", "protected"])
def app(request, world):
    if request.param == "protected":
        storage.protect(world, world.home)
    return flux.installed(world, "app/old", world.claim, world.config)


def uninstalled(world, ref, **request):
    """The outcome for helm-controller's delete. "left" is a deferral that nothing follows."""
    verdict = world.judge(ref, user=HELM_CONTROLLER, **request)
    assert verdict.outcome == "allow" or explain(verdict)
    return "left" if verdict.is_adopted else world.outcome(ref, user=HELM_CONTROLLER, **request)


def delete(world, installer):
    world.start_deleting(installer)
    return flux.begin_uninstall(world, installer)


def defer(world, ref, release, *awaited):
    """Store the deferral, and end the uninstall."""
    uid, record = world.metadata(ref)["uid"], world.graph.get(release)
    world.graph.records.put(Deferral(ref, uid, release, release, record.uid, HELM_CONTROLLER, NOW, awaited))
    world.remove(refs.Ref(refs.SECRET, release.namespace, record.details.secret))


class TestUnderAHelmReleaseThatStays:
    @pytest.mark.parametrize("may_defer", [True, False])
    def test_a_claim_is_deferred_and_the_rest_goes(self, world, app, may_defer):
        flux.change(world, app, releaseName="new")
        flux.begin_uninstall(world, app)
        assert uninstalled(world, world.claim, may_defer=may_defer) == "defer"
        assert uninstalled(world, world.config, may_defer=may_defer) == "allow"

    @pytest.mark.parametrize(("path", "outcome"), [("app/new", "defer"), ("ops/new", "deny")])
    def test_a_claim_that_the_install_failed_on_is_deferred_before_the_record_is_read(
        self, world, path, outcome
    ):
        storage.protect(world, world.home)
        app = flux.new(world, path)
        flux.fail_to_install(world, app)
        del world.graph.release_contents[flux.begin_uninstall(world, app)]
        assert uninstalled(world, world.claim) == outcome

    def test_an_operator_is_not_held(self, world):
        operator = flux.installed(world, "ops/widgets", *world.parts)
        flux.begin_uninstall(world, flux.change(world, operator, releaseName="new"))
        assert {uninstalled(world, part) for part in world.parts} == {"warn"}

    def test_a_crd_stays_for_instances_that_are_not_the_charts(self, world):
        crd = world.crd(WIDGET)
        operator = flux.installed(world, "ops/widgets", crd)
        flux.begin_uninstall(world, flux.change(world, operator, releaseName="new"))
        assert uninstalled(world, crd) == "defer"

    def test_a_persons_uninstall_starts_afresh(self, world):
        flux.installed(world, "app/old", world.claim)
        world.uninstall("app/old", world.claim, user="ana")
        assert world.outcome(world.claim, user="ana") == "warn"

    @pytest.mark.parametrize(
        ("user", "outcome"),
        [("system:serviceaccount:app:tenant", "defer"), ("system:serviceaccount:app:other", "warn")],
    )
    def test_the_account_that_flux_impersonates_counts_as_flux(self, world, user, outcome):
        flux.begin_uninstall(
            world, flux.installed(world, "app/old", world.claim, serviceAccountName="tenant")
        )
        assert world.outcome(world.claim, user=user) == outcome

    @pytest.mark.parametrize(
        ("seconds_ago", "protected", "outcome"),
        [
            pytest.param(5, False, "warn", id="one that the failed install made goes"),
            pytest.param(5, True, "defer", id="unless it is protected"),
            pytest.param(60, False, "defer", id="one that it adopted stays"),
        ],
    )
    def test_a_claim_in_a_remediation(self, world, seconds_ago, protected, outcome):
        world.metadata(world.claim)["creationTimestamp"] = at(seconds_ago)
        if protected:
            storage.protect(world, world.home)
        app = flux.new(world, "app/old", seconds_ago=3600)
        flux.fail_to_install(world, app, world.claim)
        flux.begin_uninstall(world, app)
        assert uninstalled(world, world.claim) == outcome

    @pytest.mark.parametrize(
        ("mode", "outcome"), [("audit", "audit defer"), ("off", "allow"), (None, "allow")]
    )
    def test_only_enforce_mode_keeps_a_claim(self, world, mode, outcome):
        world.namespace("app", mode)
        flux.begin_uninstall(world, flux.installed(world, "app/old", world.claim))
        assert uninstalled(world, world.claim) == outcome


class TestADeferredClaim:
    @pytest.fixture
    def app(self, world):
        app = flux.change(world, flux.installed(world, "app/old", world.claim), releaseName="new")
        defer(world, world.claim, flux.begin_uninstall(world, app), app)
        return app

    def test_waits_until_the_reinstall_has_succeeded(self, world, app):
        assert uninstalled(world, world.claim) == "deny"
        flux.fail_to_install(world, app)
        assert world.judge(world.claim, user=HELM_CONTROLLER).wait.is_stuck
        flux.install(world, app)
        assert uninstalled(world, world.claim) == "warn"

    def test_waits_while_the_helm_release_is_ready_but_has_no_release(self, world, app):
        flux.report(world, app, "True", "InstallSucceeded")
        assert uninstalled(world, world.claim) == "deny"

    def test_goes_with_a_confirmation_if_the_reinstall_fails(self, world, app):
        flux.fail_to_install(world, app)
        storage.confirm(world, world.claim)
        assert uninstalled(world, world.claim) == "allow"

    def test_goes_if_the_helm_release_does(self, world, app):
        world.remove(app)
        assert uninstalled(world, world.claim) == "warn"

    def test_awaits_a_decision_if_it_is_protected(self, world, app):
        storage.protect(world, world.home)
        flux.install(world, app)
        assert [loss.node.ref for loss in world.judge(world.claim, user=HELM_CONTROLLER).losses] == [
            world.claim
        ]


@pytest.mark.parametrize("is_annotated", [True, False])
def test_a_deferred_crd_is_not_taken_for_part_of_another_uninstall(world, is_annotated):
    crd = world.crd(WIDGET)
    operator = flux.change(
        world, flux.installed(world, "ops/widgets", *[crd] * is_annotated), releaseName="new"
    )
    defer(world, crd, flux.begin_uninstall(world, operator), operator)
    del world.graph.release_contents[delete(world, flux.installed(world, "app/other"))]
    assert world.judge(crd, user=HELM_CONTROLLER).refuses


class TestARenamedHelmRelease:
    def test_goes_at_once_and_leaves_its_claim_to_the_new_one(self, world, app):
        flux.new(world, "app/new")
        assert world.outcome(app) == "allow"
        delete(world, app)
        assert (uninstalled(world, world.claim), uninstalled(world, world.config)) == ("defer", "allow")

    def test_leaves_what_the_new_one_has_adopted(self, world, app):
        flux.install(world, flux.new(world, "app/new"), world.claim, world.config)
        assert world.outcome(app) == "allow"
        delete(world, app)
        assert {uninstalled(world, one) for one in (world.claim, world.config)} == {"left"}

    def test_keeps_its_operator_running_until_the_new_one_has_replaced_that(self, world):
        seen = Controller(world.deployment, "widgets", program_of(world.graph.get(world.deployment)))
        world.graph.records.put(Observation(WIDGET, FINALIZER, (seen,)))
        old, new = flux.installed(world, "ops/old", *world.parts), flux.new(world, "ops/new")
        assert world.outcome(old) == "allow"
        delete(world, old)
        assert {uninstalled(world, part) for part in world.parts} == {"defer"}
        flux.install(world, new, *world.operator("ops/renamed"))
        assert uninstalled(world, world.deployment) == "allow"

    def test_leaves_an_adopted_operator_that_has_no_mode_of_its_own(self, world):
        old = flux.installed(world, "ops/old", *world.parts)
        assert world.outcome(old) == "deny"
        flux.install(world, flux.new(world, "ops/new", chart="other"), *world.parts)
        assert world.outcome(old) == "allow"
        delete(world, old)
        assert {uninstalled(world, part) for part in world.parts} == {"left"}

    @pytest.mark.parametrize(("tenant", "outcome"), [("enforce", "left"), (None, "allow")])
    def test_leaves_an_operators_adopted_rights_after_it_has_deleted_the_controller(
        self, world, tenant, outcome
    ):
        world.namespace("app", tenant)
        old, new = flux.installed(world, "ops/old", *world.parts), flux.new(world, "ops/new")
        delete(world, old)
        world.remove(world.deployment)
        flux.install(world, new, *world.parts[1:], status="pending-install", ready=("Unknown", "Progressing"))
        assert {uninstalled(world, part) for part in world.parts[1:]} == {outcome}

    def test_leaves_nothing_where_nobody_has_opted_in(self, world):
        role = world.add(refs.CLUSTER_ROLE, "reader")
        old = flux.installed(world, "ops/old", role)
        flux.install(world, flux.new(world, "ops/new"), role)
        delete(world, old)
        assert uninstalled(world, role) == "allow"

    def test_leaves_what_a_release_of_its_name_in_another_namespace_lists(self, world):
        old = flux.installed(
            world, "ops/app", world.claim, world.config, targetNamespace="app", releaseName="app"
        )
        flux.install(world, flux.new(world, "app/app"), world.claim)
        delete(world, old)
        assert (uninstalled(world, world.claim), uninstalled(world, world.config)) == ("left", "allow")

    @pytest.mark.parametrize(
        "other",
        [
            pytest.param({"path": "app/new", "chart": "other"}, id="another chart"),
            pytest.param({"path": "ops/new"}, id="another namespace"),
            pytest.param({"path": "app/new", "seconds_ago": 3600}, id="an old one"),
            pytest.param({"path": "app/new", "suspend": True}, id="a suspended one"),
        ],
    )
    def test_is_refused_for_a_protected_claim_if_the_other_is_no_successor(self, world, other):
        storage.protect(world, world.home)
        old = flux.installed(world, "app/old", world.claim)
        flux.new(world, **other)
        assert world.outcome(old) == "deny"


class TestARevertWhileTheOldHelmReleaseIsStillTerminating:
    @pytest.fixture(autouse=True)
    def renamed(self, world):
        world.old, world.new = (
            flux.installed(world, "app/old"),
            flux.installed(world, "app/new", world.config),
        )
        world.root = rollouts.begin(world, rollouts.applied(world, "app", world.new))
        delete(world, world.old)

    @pytest.mark.parametrize(("is_back", "outcome"), [(True, "deny"), (False, "allow")])
    def test_the_new_one_waits_once_and_then_only_if_the_old_one_is_in_git(self, world, is_back, outcome):
        assert world.outcome(world.new, user=CONTROLLER) == "deny"
        rollouts.refuse(world, world.new, world.root)
        rollouts.succeed(world, rollouts.list_in(world, world.root, *[world.old] * is_back))
        assert world.outcome(world.new, user=CONTROLLER) == outcome
        rollouts.begin(world, world.root)
        assert world.outcome(world.new, user=CONTROLLER) == outcome

    def test_one_that_the_same_commit_removes_delays_nothing(self, world):
        rollouts.list_in(world, world.root, world.old, world.new)
        assert world.outcome(world.new, user=CONTROLLER) == "allow"

    def test_nor_does_one_that_is_stuck(self, world):
        world.start_deleting(world.old, at=NOW - 3600)
        assert world.outcome(world.new, user=CONTROLLER) == "allow"


class TestTwoHelmReleasesOnOneRelease:
    def test_the_one_that_stays_is_the_heir(self, world, app):
        new = flux.new(world, "app/new", releaseName="old")
        verdict = world.judge(app)
        assert (verdict.outcome, adopter_of_release(verdict.needs, verdict.root).ref) == ("allow", new)

    def test_one_that_goes_too_is_none(self, world, app):
        world.start_deleting(flux.new(world, "app/new", releaseName="old"))
        verdict = world.judge(app)
        assert (world.claim in verdict.cascade, adopter_of_release(verdict.needs, verdict.root)) == (
            True,
            None,
        )

    def test_audit_mode_calls_off_no_uninstall(self, world, app):
        world.namespace("app", "audit")
        flux.new(world, "app/new", releaseName="old")
        verdict = world.judge(app)
        assert adopter_of_release(verdict.needs, verdict.root) is None


class TestBetweenAChartAndManifests:
    def test_a_helm_release_goes_once_a_kustomization_lists_its_operator(self, world):
        old = flux.installed(world, "ops/old", *world.parts)
        rollouts.applied(world, "ops", *world.parts)
        assert world.outcome(old) == "allow"
        delete(world, old)
        assert {uninstalled(world, part) for part in world.parts} == {"left"}

    def test_an_object_is_deferred_while_the_kustomization_that_labelled_it_applies(self, world):
        old, root = flux.installed(world, "app/old", world.config), rollouts.applied(world, "app")
        rollouts.relabel(world, root, world.config)
        delete(world, old)
        assert uninstalled(world, world.config) == "allow"  # the labels are from before the chart
        rollouts.begin(world, root)
        assert uninstalled(world, world.config) == "defer"

    def test_an_adopted_claim_stays_while_its_kustomization_is_pruning_the_helm_release(self, world):
        old = flux.installed(world, "app/old", world.claim)
        rollouts.begin(world, rollouts.applied(world, "app", old, world.claim))
        delete(world, old)
        assert uninstalled(world, world.claim) == "left"

    @pytest.mark.parametrize(
        ("progress", "is_listed"), [(rollouts.begin, False), (rollouts.begin, True), (rollouts.succeed, True)]
    )
    def test_an_upgrade_leaves_a_claim_that_a_kustomization_takes_over(self, world, progress, is_listed):
        old = flux.installed(world, "app/old", world.claim, world.config)
        flux.install(world, old, world.config, status="pending-upgrade", ready=("Unknown", "Progressing"))
        root = rollouts.applied(world, "app", old)
        rollouts.relabel(world, root, world.claim)
        assert world.outcome(world.claim, user=HELM_CONTROLLER) == "warn"
        progress(world, rollouts.list_in(world, root, old, *[world.claim] * is_listed))

        verdict = world.judge(world.claim, user=HELM_CONTROLLER)

        assert (verdict.refuses, verdict.is_kept_from_upgrade, verdict.sender.ref.name) == (True, True, "old")
        assert "would take a claim from Kustomization flux/app" in explain(verdict)[0]

    def test_the_prune_of_a_claim_waits_for_a_new_helm_release_in_its_namespace(self, world):
        rollouts.begin(world, rollouts.applied(world, "app", world.claim))
        new = flux.new(world, "app/new")
        assert [one.node.ref for one in world.judge(world.claim, user=CONTROLLER).wait.awaited] == [new]
        flux.install(world, new)
        assert world.outcome(world.claim, user=CONTROLLER) == "warn"

    def test_the_prune_of_a_claim_does_not_wait_for_one_that_has_long_been_failing(self, world):
        rollouts.begin(world, rollouts.applied(world, "app", world.claim))
        flux.fail_to_install(world, flux.new(world, "app/broken", seconds_ago=3600))
        assert world.outcome(world.claim, user=CONTROLLER) == "warn"

    def test_a_prune_does_not_take_what_a_release_has_adopted(self, world):
        rollouts.begin(world, rollouts.applied(world, "app", world.config))
        flux.install(world, flux.new(world, "app/new"), world.config)
        assert "Helm release app/new manages it now" in explain(world.judge(world.config, user=CONTROLLER))[0]

    def test_a_kustomization_goes_once_a_release_has_adopted_its_protected_claim(self, world):
        storage.protect(world, world.home)
        old = rollouts.applied(world, "old", world.claim)
        assert world.outcome(old) == "deny"
        flux.install(world, flux.new(world, "app/new"), world.claim)
        assert world.outcome(old) == "allow"
        world.start_deleting(old)
        assert world.outcome(world.claim, user=CONTROLLER) == "deny"

    def test_a_helm_release_that_is_deleted_by_hand_starts_afresh(self, world):
        old = flux.installed(world, "app/old", world.claim)
        rollouts.applied(world, "app", old)
        flux.new(world, "app/neighbour", chart="other")
        delete(world, old)
        assert uninstalled(world, world.claim) == "warn"


class TestAPrunedCrdWithInstances:
    @pytest.fixture(autouse=True)
    def pruned(self, world):
        world.definition = world.crd(WIDGET)
        world.root = rollouts.begin(world, rollouts.applied(world, "old", world.definition))

    def waits(self, world):
        return world.judge(world.definition, user=CONTROLLER).wait is not None

    @pytest.mark.parametrize("end", [rollouts.succeed, rollouts.fail])
    def test_waits_until_another_kustomization_has_applied_the_commit_or_fails(self, world, end):
        other = rollouts.applied(world, "other")
        assert self.waits(world)
        end(world, other)
        assert not self.waits(world)

    def test_waits_for_a_new_helm_release_of_its_source_in_any_namespace(self, world):
        new = flux.new(world, "ops/new")
        assert not self.waits(world)
        rollouts.relabel(world, world.root, new)
        assert self.waits(world)
        flux.install(world, new)
        assert not self.waits(world)

    def test_does_not_wait_for_the_sake_of_instances_that_are_going(self, world):
        rollouts.applied(world, "other")
        world.start_deleting(refs.Ref(WIDGET, "app", "widget"))
        assert not self.waits(world)


class TestAnInstallThatCannotChangeTheOldOperator:
    MESSAGE = 'Deployment.apps "widgets" is invalid: spec.selector: Invalid value: {}: field is immutable'

    def test_ends_the_hold_on_its_prune(self, world):
        rollouts.begin(world, rollouts.applied(world, "ops", *world.parts))
        new = flux.new(world, "ops/new")
        flux.fail_to_install(world, new, message="timed out")
        assert world.outcome(world.deployment, user=CONTROLLER) == "deny"
        flux.fail_to_install(world, new, message=self.MESSAGE)
        assert world.outcome(world.deployment, user=CONTROLLER) == "warn"

    def test_ends_the_hold_on_its_helm_release(self, world):
        old = flux.installed(world, "ops/old", *world.parts)
        flux.fail_to_install(world, flux.new(world, "ops/new", chart="other"), message=self.MESSAGE)
        assert world.outcome(old) == "allow"
        delete(world, old)
        assert uninstalled(world, world.deployment) == "warn"


def test_the_event_of_a_waiting_prune_names_the_failure_that_its_check_has_found(world):
    old, new = (
        rollouts.begin(world, rollouts.applied(world, "old", world.claim)),
        rollouts.applied(world, "new"),
    )
    rollouts.fail(world, new)
    pending = Postponed.of(rollouts.refuse(world, world.claim, old))
    status = status_of_delete(world.view(), pending)
    rollouts.begin(world, new)

    event = waiting_event(world.view(), status)

    assert "fails with BuildFailed" in event.message
