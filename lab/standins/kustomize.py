"""Flux's kustomize-controller, as of v1.8: it applies, keeps an inventory and prunes."""

import re
from collections.abc import Iterable

from lab.api import Api, ApiError, Object
from lab.lab import Lab
from lab.standins.git import Git
from lab.standins.loop import Loop
from lab.standins.metadata import (
    add_finalizer,
    condition,
    has_finalizer,
    is_deleting,
    marked,
    remove_finalizer,
    report,
)

GROUP = "kustomize.toolkit.fluxcd.io"
KUSTOMIZATION = f"{GROUP}/v1/Kustomization"
_FINALIZER = "finalizers.fluxcd.io"
_OPT_OUTS = {f"{GROUP}/prune": "disabled", f"{GROUP}/reconcile": "disabled", f"{GROUP}/ssa": "ignore"}
# The order of applying. Pruning goes backwards.
_ORDER = (
    *("CustomResourceDefinition", "Namespace", "ClusterClass", "PriorityClass", "StorageClass"),
    *("ServiceAccount", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"),
    *("ConfigMap", "Secret", "Service", "Deployment", "StatefulSet", "CronJob", "PodDisruptionBudget"),
    "any other kind",
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
)
_SECONDS = {"s": 1, "m": 60, "h": 3600}


class KustomizeController:
    """A remote cluster is not modelled: a remote Kustomization only needs its kubeconfig to go on."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._api = lab.api
        self.loop = Loop(lab.api, KUSTOMIZATION, self._reconcile)
        self.git = Git(self.loop.enqueue)

    def _reconcile(self, kustomization: Object) -> float | None:
        spec = kustomization["spec"]
        if is_deleting(kustomization):
            return self._finalize(kustomization) if has_finalizer(kustomization, _FINALIZER) else None
        add_finalizer(self._api, kustomization, _FINALIZER)
        if spec.get("suspend"):
            return None
        if not all(self._is_ready(kustomization, dependency) for dependency in spec.get("dependsOn", [])):
            report(
                self._api, kustomization, "Ready", False, "DependencyNotReady", "A dependency is not ready"
            )
            return 1
        manifests = sorted(self.git.read(kustomization), key=lambda obj: _rank(entry_of(obj)))
        try:
            if target := self._target(kustomization):
                for obj in manifests:
                    owned = marked(obj, "labels", _owner_labels(kustomization))
                    target.apply(owned, manager="kustomize-controller")
        except ApiError as error:
            report(self._api, kustomization, "Ready", False, "ReconciliationFailed", error.message)
            raise
        entries = [entry_of(obj) for obj in manifests]
        current = {entry["id"] for entry in entries}
        stale = [entry for entry in inventory(kustomization) if entry["id"] not in current]
        refusals = _prune(target, kustomization, stale) if target and spec["prune"] else []
        # The new inventory is saved even if the prune failed, so nothing tries that again.
        reason = "PruneFailed" if refusals else "ReconciliationSucceeded"
        message = "\n".join(refusals) or "Applied"
        report(
            self._api, kustomization, "Ready", not refusals, reason, message, inventory={"entries": entries}
        )
        return sum(
            int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)([smh])", spec["interval"])
        )

    def _finalize(self, kustomization: Object) -> float | None:
        spec = kustomization["spec"]
        policy = spec.get("deletionPolicy", "MirrorPrune")
        prunes = spec["prune"] if policy == "MirrorPrune" else policy != "Orphan"
        entries = inventory(kustomization)
        if prunes and entries and not spec.get("suspend") and self._can_impersonate(kustomization):
            try:
                target = self._target(kustomization)
            except ApiError as error:
                report(self._api, kustomization, "Ready", False, "ReconciliationFailed", error.message)
                raise
            if target and (refusals := _prune(target, kustomization, entries)):
                raise ApiError(403, "\n".join(refusals), "PruneFailed")
            if target and policy == "WaitForTermination" and _prunable(target, kustomization, entries):
                return 0.5
        remove_finalizer(self._api, kustomization, _FINALIZER)
        return None

    def _is_ready(self, kustomization: Object, dependency: Object) -> bool:
        namespace = dependency.get("namespace") or kustomization["metadata"]["namespace"]
        found = self._api.get(KUSTOMIZATION, dependency["name"], namespace)
        return found is not None and condition(found, "Ready").get("status") == "True"

    def _can_impersonate(self, kustomization: Object) -> bool:
        account = kustomization["spec"].get("serviceAccountName")
        namespace = kustomization["metadata"]["namespace"]
        return not account or self._api.get("ServiceAccount", account, namespace) is not None

    def _target(self, kustomization: Object) -> Api | None:
        """The client to apply and prune with, or None for a remote cluster."""
        spec, namespace = kustomization["spec"], kustomization["metadata"]["namespace"]
        if "kubeConfig" in spec:
            self._api.require("Secret", spec["kubeConfig"]["secretRef"]["name"], namespace)
            return None
        if account := spec.get("serviceAccountName"):
            return self._api.with_token(self._lab.token(namespace, account))
        return self._api


def inventory(kustomization: Object) -> list[Object]:
    return list(kustomization.get("status", {}).get("inventory", {}).get("entries", []))


def entry_of(obj: Object) -> Object:
    group, _, version = obj["apiVersion"].rpartition("/")
    name = obj["metadata"]["name"].replace(":", "__")
    return {"id": f"{obj['metadata'].get('namespace', '')}_{name}_{group}_{obj['kind']}", "v": version}


def _parse(entry: Object) -> tuple[str, str, str, str]:
    namespace, rest = entry["id"].split("_", 1)
    name, group, kind = rest.rsplit("_", 2)
    return group, kind, namespace, name.replace("__", ":")


def _rank(entry: Object) -> tuple[int, tuple[str, ...]]:
    parts = _parse(entry)
    return _ORDER.index(parts[1] if parts[1] in _ORDER else "any other kind"), parts


def _owner_labels(kustomization: Object) -> dict[str, str]:
    return {f"{GROUP}/{field}": kustomization["metadata"][field] for field in ("name", "namespace")}


def _prunable(api: Api, kustomization: Object, entries: Iterable[Object]) -> list[tuple[str, str, str]]:
    found = []
    for entry in sorted(entries, key=_rank, reverse=True):
        group, kind, namespace, name = _parse(entry)
        live = api.get(f"{kind}.{group}", name, namespace)
        if live and _may_prune(kustomization, live["metadata"]):
            found.append((f"{kind}.{group}", name, namespace))
    return found


def _may_prune(kustomization: Object, metadata: Object) -> bool:
    labels = metadata.get("labels", {})
    marks = [*labels.items(), *metadata.get("annotations", {}).items()]
    opted_out = any(_OPT_OUTS.get(key) == value.lower() for key, value in marks)
    return _owner_labels(kustomization).items() <= labels.items() and not opted_out


def _prune(api: Api, kustomization: Object, entries: Iterable[Object]) -> list[str]:
    """Delete without waiting in between, go on after a refusal, and return the refusals."""
    refusals = []
    try:
        targets = _prunable(api, kustomization, entries)
    except ApiError as error:
        return [error.message]
    for target in targets:
        try:
            api.delete(*target)
        except ApiError as error:
            refusals.append(error.message)
    return refusals
