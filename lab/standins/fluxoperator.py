"""Stands in for the Flux Operator v0.58.1: ResourceSets with plain `resources`, and the FluxInstance."""

import contextlib
from typing import Self

from lab.api import ApiError, Object, address
from lab.flux.distribution import components
from lab.flux.objects import GIT_REPOSITORY, HELM_CHART, HELM_RELEASE, KUSTOMIZATION
from lab.lab import Lab
from lab.standins.fluxruntime import Client
from lab.standins.kustomize.entries import Entry, inventory
from lab.standins.kustomize.target import Target
from lab.standins.loop import Loop
from lab.standins.metadata import add_finalizer, is_deleting, marked, remove_finalizer, report
from lab.wait import wait_for

NAME = "flux-operator"
GROUP = "fluxcd.controlplane.io"
RESOURCE_SET = f"{GROUP}/v1/ResourceSet"
FLUX_INSTANCE = f"{GROUP}/v1/FluxInstance"
_FINALIZER = f"{GROUP}/finalizer"
_WAIT_SECONDS = 60  # for the Kustomizations and HelmReleases, before the other objects are deleted


class FluxOperator:
    """It runs while it is in a `with`."""

    def __init__(self, lab: Lab) -> None:
        self._lab, self._api = lab, Client.of(lab, NAME)
        self._loops = [
            Loop(self._api, kind, self._visit, workers=4, trigger=_trigger)
            for kind in (RESOURCE_SET, FLUX_INSTANCE)
        ]

    def __enter__(self) -> Self:
        for loop in self._loops:
            loop.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._api.killed.set()
        for loop in self._loops:
            loop.__exit__()

    def _visit(self, obj: Object) -> float | None:
        is_active = not _is_disabled(obj, "reconcile")
        if is_deleting(obj):
            with contextlib.suppress(ApiError):  # upstream logs a refusal, and lets the object go
                if is_active:
                    self._uninstall(obj)
            remove_finalizer(self._api, self._api.require(*address(obj)), _FINALIZER)
            return None
        add_finalizer(self._api, obj, _FINALIZER)
        for one in obj["spec"].get("dependsOn", []):
            if not self._api.get(f"{one['apiVersion']}/{one['kind']}", one["name"], one.get("namespace")):
                report(self._api, obj, "Ready", False, "DependencyNotReady", f"{one['name']} not found")
                return 1
        if is_active:
            self._apply(obj)
        return None

    def _apply(self, obj: Object) -> None:
        """What a refused prune leaves stays in the inventory, and the error has all of it tried again."""
        manifests = components(self._lab) if _is_instance(obj) else obj["spec"].get("resources", [])
        api, wanted = self._client(obj), [*map(Entry.of, manifests)]
        for one in sorted(manifests, key=lambda one: Entry.of(one).rank):
            is_kept = _is_instance(obj) and one["kind"] == "Namespace"
            marks = {f"{GROUP}/prune": "disabled"} if is_kept else {}
            api.apply(marked(marked(one, "annotations", marks), "labels", _owner_labels(obj)), manager=NAME)
        stale = [one for one in _entries(obj) if one not in wanted]
        try:
            self._delete_in_stages(obj, stale)
        except ApiError as error:
            self._report(obj, wanted + stale, False, "ReconciliationFailed", error.message)
            raise
        self._report(obj, wanted, True, "ReconciliationSucceeded", "Reconciliation finished")

    def _report(self, obj: Object, entries: list[Entry], is_ready: bool, reason: str, message: str) -> None:
        listed = {"entries": [one.stored for one in entries]}
        report(self._api, obj, "Ready", is_ready, reason, message, inventory=listed)

    def _uninstall(self, obj: Object) -> None:
        entries, account = _entries(obj), obj["spec"].get("serviceAccountName")
        if _is_instance(obj):
            with contextlib.suppress(ApiError):
                self._delete_and_wait(obj, [one for one in entries if one.kind == "Deployment"])
            for kind in (GIT_REPOSITORY, HELM_CHART, KUSTOMIZATION, HELM_RELEASE):
                for one in self._api.list(kind):
                    self._api.patch(*address(one), {"metadata": {"finalizers": None}})
            self._delete(obj, entries)
        elif not account or self._api.get("ServiceAccount", account, obj["metadata"]["namespace"]):
            self._delete_in_stages(obj, entries)

    def _delete_in_stages(self, obj: Object, entries: list[Entry]) -> None:
        """If a Kustomization or a HelmRelease is refused, no delete is sent for any other kind."""
        first = [one for one in entries if one.kind in ("Kustomization", "HelmRelease")]
        self._delete_and_wait(obj, first)
        self._delete(obj, [one for one in entries if one not in first])

    def _delete_and_wait(self, obj: Object, entries: list[Entry]) -> None:
        self._delete(obj, entries)
        target = Target(self._client(obj), {})
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: not any(map(target.get, entries)), "termination", _WAIT_SECONDS)

    def _delete(self, obj: Object, entries: list[Entry]) -> None:
        """Goes on after an error, and raises the first at the end."""
        target, errors = Target(self._client(obj), {}), []
        for entry in sorted(entries, key=lambda one: one.rank, reverse=True):
            try:
                live = target.get(entry)
                is_own = live and _owner_labels(obj).items() <= live["metadata"].get("labels", {}).items()
                if live and is_own and not _is_disabled(live, "prune"):
                    target.delete(entry)
            except ApiError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _client(self, obj: Object) -> Client:
        account = obj["spec"].get("serviceAccountName")
        user = f"system:serviceaccount:{obj['metadata']['namespace']}:{account}"
        return self._api.impersonating(user) if account else self._api


def _trigger(obj: Object) -> object:
    return obj["metadata"]["uid"], obj["metadata"]["generation"], obj["metadata"].get("annotations")


def _is_instance(obj: Object) -> bool:
    return address(obj)[0] == FLUX_INSTANCE


def _is_disabled(obj: Object, what: str) -> bool:
    return str(obj["metadata"].get("annotations", {}).get(f"{GROUP}/{what}")).lower() == "disabled"


def _entries(obj: Object) -> list[Entry]:
    return [*map(Entry.parse, inventory(obj))]


def _owner_labels(obj: Object) -> dict[str, str]:
    prefix = GROUP if _is_instance(obj) else f"resourceset.{GROUP}"
    return {f"{prefix}/{field}": obj["metadata"][field] for field in ("name", "namespace")}
