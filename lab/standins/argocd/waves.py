"""One step of a sync, as upstream takes it: a wave's prunes first, and its applies only if all succeed."""

from dataclasses import dataclass
from typing import cast

from lab.api import ApiError, Object, Propagation, address
from lab.standins.argocd.clusters import Cluster
from lab.standins.argocd.resources import (
    Identity,
    Resource,
    delete_policies,
    health,
    hook_types,
    option,
    wave,
)
from lab.standins.metadata import is_deleting, remove_finalizer
from lab.wait import wait_for

PHASES = ("PreSync", "Sync", "PostSync")
_HOOK_FINALIZER = "argocd.argoproj.io/hook-finalizer"
# Other kinds are applied after these.
_KIND_ORDER = (
    *("Namespace", "ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume"),
    *("PersistentVolumeClaim", "CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role"),
    *("RoleBinding", "Service", "DaemonSet", "Pod", "Deployment", "StatefulSet", "Job", "CronJob"),
)
_PHASE_OF_HEALTH = {"Healthy": "Succeeded", "Degraded": "Failed", "Progressing": "Running"}


@dataclass
class _Task(Resource):
    phase: str
    wave: int
    # Its entry in `syncResult.resources`. Empty until it has run.
    result: Object

    @property
    def step(self) -> tuple[int, int]:
        return PHASES.index(self.phase), self.wave

    @property
    def state(self) -> str:
        return str(self.result.get("hookPhase", ""))


class Sync:
    """`results` is the operation's `syncResult.resources`, which is all that lasts from step to step."""

    def __init__(self, cluster: Cluster, request: Object, results: list[Object], *, confirmed: bool) -> None:
        self._cluster, self._request, self._results, self._confirmed = cluster, request, results, confirmed
        self._options: list[str] = request.get("syncOptions") or []

    def step(self, resources: list[Resource]) -> tuple[str, str]:
        """Take the next step, and return the operation's phase and message."""
        tasks = self._tasks(resources)
        if unknown := self._unknown_kinds(tasks):
            return "Failed", f"one or more synchronization tasks are not valid: could not find {unknown[0]}"
        if not self._confirmed and any(
            not one.target and self._option(one, "Prune") == "confirm" for one in tasks
        ):
            return "Running", "waiting for pruning confirmation"
        if awaited := self._awaited(tasks):
            return "Running", f"waiting for {awaited}"
        for task in tasks:
            if task.is_hook and task.state and task.live:
                remove_finalizer(self._cluster.api, task.live, _HOOK_FINALIZER)
        if any(task.state == "Failed" for task in tasks):
            return self._end(tasks, "Failed", "one or more synchronization tasks completed unsuccessfully")
        if not (pending := [task for task in tasks if not task.state]):
            return self._end(tasks, "Succeeded", "successfully synced (no more tasks)")
        due = [task for task in pending if task.step == pending[0].step]
        if self._prune([task for task in due if not task.target]):
            self._apply([task for task in due if task.target])
        if any(task.state == "Failed" for task in due):
            return self._end(tasks, "Failed", "one or more objects failed to apply")
        if len(due) == len(pending) and not any(task.is_hook for task in due):
            return self._end(tasks, "Succeeded", "successfully synced (all tasks run)")
        return "Running", "one or more tasks are running"

    def _tasks(self, resources: list[Resource]) -> list[_Task]:
        chosen = [Identity.listed_as(one) for one in self._request.get("resources", [])]
        earlier = {(Identity.listed_as(one), one["syncPhase"]): one for one in self._results}
        tasks = []
        for one in resources:
            if one.is_hook:
                runs_hooks = (
                    one.target and not chosen and "apply" not in self._request.get("syncStrategy", {})
                )
                phases = hook_types(one.obj).intersection(PHASES if runs_hooks else ())
            else:
                is_chosen = {one.identity, one.identity._replace(namespace="")}.intersection(chosen)
                phases = {"Sync"} if is_chosen or not chosen else set()
            for phase in phases:
                result = earlier.get((one.identity, phase), {})
                tasks.append(_Task(one.target, one.live, phase, wave(one.obj), result))
        prunes = [task for task in tasks if not task.target]
        waves = sorted({task.wave for task in prunes})
        after_all = max([0, *(task.wave for task in tasks if task.phase == "Sync")]) + 1
        for task in prunes:
            is_last = "PruneLast=true" in self._options or option(task.obj, "PruneLast") == "true"
            task.wave = after_all if is_last else waves[-1 - waves.index(task.wave)]
        rank = {kind: number for number, kind in enumerate(_KIND_ORDER)}
        return sorted(tasks, key=lambda task: (task.step, rank.get(task.identity.kind, len(rank))))

    def _unknown_kinds(self, tasks: list[_Task]) -> list[str]:
        """Those that neither the cluster nor a CRD of this sync has."""
        definitions = (task.obj for task in tasks if task.identity.kind == "CustomResourceDefinition")
        defined = {(obj["spec"]["group"], obj["spec"]["names"]["kind"]) for obj in definitions}
        return [
            task.identity.kind
            for task in tasks
            if not (task.live or task.identity[:2] in defined or self._cluster.knows(task.obj))
            and self._option(task, "SkipDryRunOnMissingResource") != "true"
        ]

    def _awaited(self, tasks: list[_Task]) -> str:
        """What the steps so far have not finished. A sync of one wave waits for its hooks alone."""
        for task in tasks:
            if task.state == "Running" and task.live:
                task.result["hookPhase"] = _PHASE_OF_HEALTH[health(task.live)]
            elif task.state == "Running" and task.is_hook:
                task.result["hookPhase"] = "Failed"
        for task in tasks:
            name = f"{task.identity.group}/{task.identity.kind}/{task.identity.name}"
            if task.state == "Running" and (task.is_hook or tasks[0].step != tasks[-1].step):
                return f"{'completion of hook' if task.is_hook else 'healthy state of'} {name}"
            if task.result.get("status") == "Pruned" and is_deleting(task.obj):
                return f"deletion of {name}"
        return ""

    def _prune(self, tasks: list[_Task]) -> bool:
        wanted = [
            task for task in tasks if self._request.get("prune") and self._option(task, "Prune") != "false"
        ]
        sent = [task for task in wanted if not is_deleting(task.obj)]
        policy = cast(
            "Propagation",
            (option({"metadata": {}}, "PrunePropagationPolicy", self._options) or "foreground").title(),
        )
        answers = self._cluster.delete([task.obj for task in sent], policy)
        errors = {task.identity: error for task, error in zip(sent, answers, strict=True) if error}
        for task in tasks:
            if task.identity in errors:
                self._record(task, "SyncFailed", "Failed", errors[task.identity])
            elif task in wanted:
                self._record(task, "Pruned", "Succeeded", "pruned")
            else:
                reason = "no prune" if self._request.get("prune") else "requires pruning"
                self._record(task, "PruneSkipped", "Succeeded", f"ignored ({reason})")
        return not errors

    def _apply(self, tasks: list[_Task]) -> None:
        stale = [
            task.live
            for task in tasks
            if task.is_hook and task.live and "BeforeHookCreation" in delete_policies(task.obj)
        ]
        if stale:
            for hook in stale:
                remove_finalizer(self._cluster.api, hook, _HOOK_FINALIZER)
            self._cluster.delete(stale, "Foreground")
            return
        for task in tasks:
            try:
                self._write(task)
            except ApiError as error:
                self._record(task, "SyncFailed", "Failed", error.message)
            else:
                self._record(task, "Synced", "Running", "applied")

    def _write(self, task: _Task) -> None:
        api, target = self._cluster.api, task.obj
        if task.is_hook:
            target = target | {"metadata": target["metadata"] | {"finalizers": [_HOOK_FINALIZER]}}
        if not (task.live and self._option(task, "Replace") == "true"):
            self._cluster.apply(target, server_side=self._option(task, "ServerSideApply") == "true")
        elif option(target, "Force") == "true":
            api.delete(*address(target))
            wait_for(lambda: not api.get(*address(target)), f"{task.identity} to go")
            api.create(target)
        else:
            version = {"resourceVersion": task.live["metadata"]["resourceVersion"]}
            api.update(target | {"metadata": target["metadata"] | version})
        if target["kind"] == "CustomResourceDefinition":
            kind = f"{target['spec']['names']['kind']}.{target['spec']['group']}"
            wait_for(lambda: api.discovery.serves(kind), f"{kind} to be served")

    def _end(self, tasks: list[_Task], phase: str, message: str) -> tuple[str, str]:
        hooks = [task.live for task in tasks if task.is_hook and task.live and task.state]
        self._cluster.delete([obj for obj in hooks if f"Hook{phase}" in delete_policies(obj)], "Foreground")
        reasons = [task.result["message"] for task in tasks if task.result.get("status") == "SyncFailed"]
        return phase, f"{message}, reason: {','.join(reasons)}" if reasons else message

    def _option(self, task: _Task, name: str) -> str | None:
        return option(task.obj, name, self._options)

    def _record(self, task: _Task, status: str, state: str, message: str) -> None:
        task.result = task.identity._asdict() | task.names()
        task.result |= {"status": status, "hookPhase": state, "syncPhase": task.phase}
        task.result |= {"message": message} | ({"hookType": task.phase} if task.is_hook else {})
        self._results.append(task.result)
