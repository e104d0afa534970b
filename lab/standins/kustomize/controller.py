"""The reconciliation of a Kustomization: wait for dependencies, build, apply, prune, check health, report."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping

from lab.api import ApiError, Object
from lab.discovery import Resource
from lab.flux.objects import (
    DELETION_FAILED,
    GIT_REPOSITORY,
    KUSTOMIZATION,
    seconds,
    source_of,
    unmet_dependency,
)
from lab.flux.shard import DEPENDENCY_RETRY, Shard
from lab.lab import Lab
from lab.standins.fluxruntime import Deployer, Report
from lab.standins.kustomize.apply import apply
from lab.standins.kustomize.build import build, folder_of
from lab.standins.kustomize.entries import Entry, Failure, inventory
from lab.standins.kustomize.health import wait_until_healthy
from lab.standins.kustomize.prune import prune
from lab.standins.kustomize.races import Races
from lab.standins.kustomize.target import MANAGER, Target
from lab.standins.metadata import timestamp
from lab.standins.sources import Artifact, SourceController
from lab.wait import wait_for

_GIVE_WAY = 0.5


class KustomizeController(Deployer):
    """A remote cluster is not modelled: a remote Kustomization only needs its kubeconfig to go on."""

    name = MANAGER
    kind = KUSTOMIZATION
    source_kind = GIT_REPOSITORY
    status_manager = f"gotk-{MANAGER}"

    def __init__(self, lab: Lab, shard: Shard, sources: SourceController) -> None:
        super().__init__(lab, shard)
        self._lab = lab
        self._sources = sources
        self._kinds: dict[str, Resource] = {}
        self._races = Races(self.api, self.loop.enqueue)
        self._keeps_failed_prunes = self._substitutes_strictly = shard.version != "1.8"

    def reconcile(self, report: Report) -> float | None:
        kustomization, spec = report.obj, report.obj["spec"]
        retry = seconds(spec.get("retryInterval", spec["interval"]))
        source = self.read_source(kustomization, source_of(kustomization))
        artifact = self._sources.fetch(source) if source else None
        if not artifact:
            report.mark("Ready", False, "ArtifactFailed", f"Source {'artifact ' if source else ''}not found")
            return DEPENDENCY_RETRY if source else retry
        if unmet := unmet_dependency(self.api, kustomization, artifact.revision):
            report.mark("Ready", False, "DependencyNotReady", unmet)
            self._event(report, "Normal", "Dependencies do not meet ready condition", artifact.revision)
            self._races.record_turn(kustomization, artifact.revision)
            return DEPENDENCY_RETRY
        try:
            objects: list[Object] | Failure
            objects = build(self._lab, kustomization, artifact.files, strict=self._substitutes_strictly)
            if self._races.must_give_way(kustomization, artifact.revision, objects):
                return _GIVE_WAY
        except Failure as failure:
            objects = failure
        try:
            self._run(report, artifact, objects)
        except Failure as failure:
            self._event(report, "Warning", str(failure), artifact.revision)
            return retry
        finally:
            self._races.record_turn(kustomization, artifact.revision)
        self._event(report, "Normal", f"Reconciliation finished, next run in {spec['interval']}")
        return seconds(spec["interval"])

    def finalize(self, report: Report) -> None:
        kustomization, spec = report.obj, report.obj["spec"]
        policy = spec.get("deletionPolicy", "MirrorPrune")
        try:
            prunes = spec["prune"] if policy == "MirrorPrune" else policy != "Orphan"
            deleted = self._prune_all(report) if prunes and inventory(kustomization) else []
        finally:
            self._races.record_turn(kustomization, None)
        if deleted and policy == "WaitForTermination" and (target := self._target(kustomization)):
            try:
                wait_for(lambda: not any(map(target.get, deleted)), "termination", _timeout(spec))
            except (TimeoutError, ApiError):
                self._event(report, "Warning", "failed to wait for resources termination")

    def conclude(self, report: Report) -> None:
        """`observedGeneration` moves only while it is ready, and then also if it is suspended or deleted."""
        ready, reconciling = report.condition("Ready").get("status"), report.condition("Reconciling")
        if ready == "True":
            report.unmark("Reconciling")
            report.status["observedGeneration"] = report.obj["metadata"]["generation"]
        elif ready == "False" and reconciling:
            report.mark("Reconciling", True, "ProgressingWithRetry", reconciling["message"])

    def _run(self, report: Report, artifact: Artifact, built: list[Object] | Failure) -> None:
        """Raises `Failure` with the Ready condition set. The build came early, but fails in its turn."""
        kustomization, revision = report.obj, artifact.revision
        report.mark("Ready", None, "Progressing", "Reconciliation in progress")
        report.mark("Reconciling", True, "Progressing", f"Fetching manifests for revision {revision}")
        with _step(report, "ArtifactFailed"):
            if not folder_of(kustomization, artifact.files):
                raise Failure(f"kustomization path not found: {kustomization['spec'].get('path')}")
        report.status["lastAttemptedRevision"] = revision
        report.save(at_once=True)
        with _step(report, "BuildFailed"):
            if isinstance(built, Failure):
                raise built
        try:
            self._deploy(report, revision, built)
            report.status["lastAppliedRevision"] = revision
            report.mark("Ready", True, "ReconciliationSucceeded", f"Applied revision: {revision}")
        finally:
            _add_to_history(report, revision, built)

    def _deploy(self, report: Report, revision: str, objects: list[Object]) -> None:
        kustomization, spec = report.obj, report.obj["spec"]
        with _step(report, "ReconciliationFailed"):
            target = self._target(kustomization)
            if target:
                applied = apply(target, objects, spec.get("force", False))
            else:
                applied = {Entry.of(obj): "skipped" for obj in objects}
            changes = {entry: done for entry, done in applied.items() if done in ("created", "configured")}
            self._log(report, changes, revision)
            # The new inventory is only in memory until the prune is over.
            old, entries = inventory(kustomization), [entry.stored for entry in applied]
            report.status["inventory"] = {"entries": entries}
            stale = {entry for entry in map(Entry.parse, old) if entry not in applied}
        with _step(report, "PruneFailed"):
            if target and spec["prune"]:
                pruned = prune(target, kustomization, stale)
                if pruned.errors:
                    if self._keeps_failed_prunes:
                        entries += [entry.stored for entry in pruned.errors]
                    raise Failure(pruned.error)
                self._log(report, pruned.actions, revision)
        self._races.record_turn(kustomization, revision)
        checked = _to_check(kustomization, applied)
        if target and checked:
            self._check_health(report, revision, target, checked)
        else:
            report.unmark("Healthy")

    def _check_health(self, report: Report, revision: str, target: Target, entries: list[Entry]) -> None:
        message = f"Running health checks for revision {revision}"
        report.mark("Reconciling", True, "Progressing", message)
        report.mark("Healthy", None, "Progressing", message)
        report.save()
        with _step(report, "HealthCheckFailed", "Healthy"):
            wait_until_healthy(target, entries, _timeout(report.obj["spec"]))
        report.mark("Healthy", True, "Succeeded", "Health check passed")

    def _prune_all(self, report: Report) -> list[Entry]:
        """Prune a deleted Kustomization's whole inventory, and return what was deleted."""
        kustomization = report.obj
        try:
            entries = [Entry.parse(stored) for stored in inventory(kustomization)]
        except Failure:
            # Upstream ignores this error, so one malformed id orphans everything.
            return []
        if self.has_lost_account(kustomization):
            self._event(report, "Warning", "unable to prune objects: \n" + "\n".join(map(str, entries)))
            return []
        target = self._target(kustomization)
        if not target:
            return []
        pruned = prune(target, kustomization, entries)
        if pruned.errors:
            self._event(report, "Warning", DELETION_FAILED)
            raise ApiError(0, pruned.error, "PruneFailed")
        self._log(report, pruned.actions)
        return [entry for entry, action in pruned.actions.items() if action == "deleted"]

    def _target(self, kustomization: Object) -> Target | None:
        """What to apply and prune with, or None for a remote cluster."""
        if remote := kustomization["spec"].get("kubeConfig"):
            self.api.require("Secret", remote["secretRef"]["name"], kustomization["metadata"]["namespace"])
            return None
        user = self.user_of(kustomization)
        # Each impersonating client discovers the kinds afresh.
        return Target(self.api.impersonating(user), {}) if user else Target(self.api, self._kinds)

    def _log(self, report: Report, actions: Mapping[Entry, str], revision: str | None = None) -> None:
        if actions:
            self._event(
                report, "Normal", "\n".join(f"{e} {action}" for e, action in actions.items()), revision
            )

    def _event(self, report: Report, type_: str, message: str, revision: str | None = None) -> None:
        """An Event's reason is that of the Ready condition, whatever the Event is about."""
        reason = report.condition("Ready").get("reason") or ("error" if type_ == "Warning" else "info")
        self.event(report.obj, type_, reason, message, revision or report.status.get("lastAppliedRevision"))


@contextlib.contextmanager
def _step(report: Report, reason: str, *also: str) -> Iterator[None]:
    """Make a failure in this step turn Ready, and any further conditions, false for this reason."""
    try:
        yield
    except (Failure, ApiError) as error:
        message = error.message if isinstance(error, ApiError) else str(error)
        for name in ("Ready", *also):
            report.mark(name, False, reason, message)
        raise Failure(message) from error


def _timeout(spec: Object) -> float:
    return max(30, seconds(spec["timeout"]) if "timeout" in spec else seconds(spec["interval"]) - 30)


def _to_check(kustomization: Object, applied: Mapping[Entry, str]) -> list[Entry]:
    spec = kustomization["spec"]
    if spec.get("wait"):
        entries = [entry for entry, action in applied.items() if action != "skipped"]
    else:
        checks = spec.get("healthChecks", [])
        entries = [Entry.of({"apiVersion": "apps/v1", **check, "metadata": check}) for check in checks]
    return [entry for entry in entries if entry != Entry.of(kustomization)]


def _add_to_history(report: Report, revision: str, objects: list[Object]) -> None:
    """Upstream keeps five results, and the stand-in only the last."""
    now, digest = timestamp(), hashlib.sha256(json.dumps(objects).encode()).hexdigest()
    result = {"lastReconciledStatus": report.condition("Ready")["reason"], "metadata": {"revision": revision}}
    times = {"firstReconciled": now, "lastReconciled": now, "lastReconciledDuration": "0s"}
    report.status["history"] = [{"digest": f"sha256:{digest}", "totalReconciliations": 1} | result | times]
