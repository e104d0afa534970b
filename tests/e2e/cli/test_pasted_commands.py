"""The commands in denials, Events, `status` and `plan` work when they are pasted."""

import pytest

from lab import verdicts
from lab.api import address
from lab.flux.objects import owner_labels
from lab.lab import unique
from lab.scenarios import gitops, records, references
from lab.scenarios.cluster import WorkloadCluster
from lab.scenarios.helm.chartparts import manifest
from lab.scenarios.helm.release import Release
from lab.scenarios.objects import exists, live, secret, wait_until_gone, wait_until_present
from lab.scenarios.operators import any_operator, persistent_operators
from lab.scenarios.operators.guarded_operator import guarded
from lab.standins.loop import Loop
from lab.standins.metadata import create_owned, is_deleting, marked
from lab.traffic import bare_cluster
from lab.wait import wait_for
from tests.support.cli import as_printed, pruneguard, release_target, report, start


def paste_all(lab, commands):
    assert commands
    for command in commands:
        verdicts.paste(lab, command)


@pytest.mark.overlap
def test_a_refused_uninstall_is_rolled_back_or_carried_through(lab, guard):
    with guarded(any_operator.set_up(lab, 4, "enforce", resources="elsewhere", count=1)) as release:
        # No finalizer reads a LimitRange, so the refused uninstall takes it.
        settings = manifest("v1", "LimitRange", "settings", release.namespace)
        release.upgrade([*release.manifests, settings])
        refused = release.uninstall(check=False)
        rollback, _ = verdicts.commands_in(refused.stderr)
        warnings = [line for line in refused.stderr.splitlines() if "Warning: " in line]
        assert sum(rollback in line for line in warnings) == 1
        assert sum("would strand" in line for line in warnings) > 1
        assert (release.upgrade(check=False).returncode, exists(lab, settings)) == (1, False)
        [cause] = report(lab, "why", *release_target(release))["causes"]
        assert cause["repairs"][0]["commands"] == [rollback]
        status = report(lab, "status", "-n", release.namespace)
        [why] = [one["command"] for one in status["leftovers"] if "`uninstalling`" in one["reason"]]
        assert (status["exit"], rollback in verdicts.paste(lab, f"{why} || test $? = 1")) == (1, True)

        printed, *_ = verdicts.commands_in(pruneguard(lab, "why", *release_target(release)).stdout)
        assert printed == rollback.replace(" rollback ", f" --kubeconfig={lab.kubeconfig} rollback ")

        verdicts.paste(lab, printed)

        assert (release.status(), exists(lab, settings)) == ("deployed", True)
        release.upgrade()
        release.uninstall(check=False)
        [cause] = report(lab, "why", *release_target(release))["causes"]

        paste_all(lab, cause["repairs"][1]["commands"])

        assert (release.status(), release.resources()) == (None, [])


@pytest.mark.overlap
def test_a_blocker_with_data_goes_only_once_its_loss_has_been_shown_and_agreed_to(lab, guard):
    namespace = lab.namespace("asked", "enforce")
    needed = lab.api.create(secret("prod-ca", namespace))
    cluster = lab.api.create(bare_cluster("prod", namespace))
    [command] = verdicts.wait_for_verdict(lab, needed, "deny").commands
    assert pruneguard(lab, "teardown", "secret/prod-ca", "-n", namespace, "--yes").exit_code == 1
    assert not is_deleting(live(lab, cluster))

    shown = verdicts.paste(lab, command, typed="y\n")

    assert "destroys 1 Cluster" in shown
    assert not exists(lab, cluster)


@pytest.mark.overlap
def test_a_refused_upgrade_is_rolled_back(lab, guard):
    namespace = lab.namespace("upgraded", "enforce")
    needed, other = secret("needed", namespace), secret("other", namespace)
    with Release(lab, 4, unique("keys"), namespace, [needed, other]) as release:
        release.install()
        release.extras.append(references.remote_app(lab, namespace, needed).dependent)
        verdicts.wait_for_verdict(lab, needed, "deny")
        release.upgrade([secret("new", namespace)], check=False)
        assert not exists(lab, other)

        event = verdicts.wait_for_event(lab, needed, "DeleteDenied")
        verdicts.paste(lab, verdicts.commands_in(event["message"])[0])

        assert (release.status(), exists(lab, other)) == ("deployed", True)


@pytest.mark.overlap
def test_a_kustomization_that_was_deleted_by_mistake_keeps_what_is_left(lab, guard):
    cluster = WorkloadCluster(lab, lab.namespace("mistake", "enforce"), provider="hetzner")
    root = gitops.deploy(lab, [*cluster.credentials, *cluster.manifests], cluster.namespace)
    cluster.wait_until_running()
    [credentials] = cluster.credentials
    verdicts.wait_for_verdict(lab, credentials, "deny")
    cluster.hold()
    assert not verdicts.delete(lab, root).denial
    event = verdicts.wait_for_event(lab, credentials, "DeleteDenied")

    verdicts.paste(lab, verdicts.commands_in(event["message"])[0])

    wait_until_gone(lab, root)
    cluster.release()
    cluster.wait_until_gone()
    assert exists(lab, credentials)


@pytest.mark.overlap
def test_after_a_forgotten_prune_the_command_of_status_and_of_the_event_deletes_it(lab, guard):
    namespace = lab.namespace("pruned", "enforce")
    # As Flux 1.8 leaves an object whose prune failed before pruneguard was there.
    reader = gitops.deploy(lab, [secret("other", namespace)], namespace)
    needed = lab.api.create(marked(secret("needed", namespace), "labels", owner_labels(reader)))
    app = references.remote_app(lab, namespace, needed).dependent
    verdicts.wait_for_verdict(lab, needed, "deny")
    assert verdicts.delete(lab, needed).denial
    event = verdicts.wait_for_event(lab, needed, "Leftover")
    [leftover] = report(lab, "status", "-n", namespace)["leftovers"]
    assert verdicts.commands_in(event["message"]) == [leftover["command"]]
    assert verdicts.ask(lab, needed).denial

    shown = verdicts.paste(lab, leftover["command"], typed="y\n")

    assert "OUTSIDE" in shown
    assert (exists(lab, needed), exists(lab, app)) == (False, False)


def test_a_finalizer_on_every_namespace_is_removed_and_no_namespace_is(lab, guard):
    with persistent_operators.namespace_operator(lab, 4) as release:
        torn_down = pruneguard(lab, "teardown", *release_target(release), "--yes")
        assert (torn_down.exit_code, release.status()) == (1, "deployed")
        refused = release.uninstall(check=False)
        commands = [one for one in verdicts.commands_in(refused.stderr) if one.startswith("kubectl")]
        assert "delete namespace" not in refused.stderr + torn_down.output
        assert verdicts.commands_in(torn_down.stdout) == [as_printed(lab, one) for one in commands]
        event = verdicts.wait_for_event(lab, release.manifests[0], "DeleteDenied")
        assert set(verdicts.commands_in(event["message"])) < set(verdicts.commands_in(refused.stderr))

        paste_all(lab, commands)

        release.uninstall()
        assert release.still_finalized() == []
        assert not any(is_deleting(live(lab, obj)) for obj in release.finalized)


@pytest.fixture
def policy_engine(lab, guard):
    """A release of Helm 3 whose controller has been seen to register its webhook again."""
    with persistent_operators.policy_engine(lab, 3, "enforce") as release:
        [registration] = release.extras
        lab.api.delete(*address(registration))
        wait_until_present(lab, registration)
        release.wait_until_available()
        verdicts.wait_for_verdict(lab, manifest("v1", "Namespace", release.namespace), "deny")
        yield release


def test_a_denial_and_a_plan_first_stop_a_controller_that_registers_its_webhook_again(lab, policy_engine):
    home, [registration] = manifest("v1", "Namespace", policy_engine.namespace), policy_engine.extras
    steps = report(lab, "plan", *release_target(policy_engine))["steps"]
    *planned, uninstall = [command for step in steps for command in (*step["before"], step["command"])]
    assert verdicts.ask(lab, home).commands == planned

    paste_all(lab, planned)

    assert (policy_engine.pods(), exists(lab, registration)) == ([], False)
    assert verdicts.ask(lab, home).verdict == "allow"
    verdicts.paste(lab, uninstall, helm=3)
    assert policy_engine.status() is None


def test_a_teardown_first_stops_such_a_controller_too(lab, policy_engine):
    [registration] = policy_engine.extras

    result = start(lab, "teardown", *release_target(policy_engine), "--yes", helm=3).wait(90)

    assert result.returncode == 0, result.stderr
    assert (policy_engine.pods(), exists(lab, registration), policy_engine.status()) == ([], False, None)


def test_a_blocker_that_its_owner_replaces_goes_with_that_owner(lab, guard):
    with any_operator.set_up(lab, 4, "enforce", resources="beside", count=1, early_kind=True) as release:
        guarded(release)
        [pool], home = release.resources(), manifest("v1", "Namespace", release.namespace)
        claim = manifest(pool["apiVersion"], pool["kind"], "claim", release.namespace)

        def replace(_):
            if (owner := lab.api.get(*address(pool))) and not is_deleting(owner) and not exists(lab, claim):
                create_owned(lab.api, claim, owner, {})

        with Loop(lab.api, release.kind, replace, gone=replace):
            wait_until_present(lab, claim)
            release.finalized(claim)
            [command] = verdicts.ask(lab, home).commands
            verdicts.paste(lab, command)
            wait_until_gone(lab, claim)

        assert command.endswith(pool["metadata"]["name"])
        assert verdicts.ask(lab, home).verdict == "allow"


@pytest.mark.overlap
def test_a_denial_names_a_few_blockers_and_leaves_many_to_its_plan(lab, guard):
    with guarded(any_operator.set_up(lab, 4, "enforce", resources="beside", count=7)) as release:
        home = manifest("v1", "Namespace", release.namespace)
        denial = verdicts.delete(lab, home)
        assert verdicts.wait_for_event(lab, home, "DeleteDenied")["message"] == denial.denial

        steps = verdicts.paste(lab, f"{denial.commands[-1]} || test $? = 1").partition("Safe order")[2]

        assert all(resource["metadata"]["name"] in steps for resource in release.resources())
        finished = release.resources()[2:]
        for resource in finished:
            lab.api.delete(*address(resource))
        wait_until_gone(lab, *finished)
        denial = verdicts.delete(lab, home)
        assert (release.finalizer in denial.text, len(denial.commands)) == (True, 2)

        paste_all(lab, denial.commands)

        assert (release.resources(), verdicts.ask(lab, home).verdict) == ([], "allow")


@pytest.mark.overlap
def test_the_override_covers_every_blocker_and_needs_a_real_reason(lab, guard):
    with guarded(any_operator.set_up(lab, 4, "enforce", resources="elsewhere", count=3)) as release:
        release.uninstall(check=False)
        [cause] = report(lab, "why", *release_target(release))["causes"]
        annotate, uninstall = cause["repairs"][-1]["commands"]

        verdicts.paste(lab, annotate)

        assert "Write your own reason" in verdicts.ask(lab, release.part("Deployment")).text

        paste_all(lab, [annotate.replace("<reason>", "the region is closed"), uninstall])

        wait_for(lambda: not release.remaining() and not records.deferrals(lab, release.namespace), "its end")
        assert len(release.resources()) == 3
