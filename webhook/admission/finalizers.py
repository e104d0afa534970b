"""Learns which controller handles which finalizer, from the reviews of updates that add one."""

import logging
from fnmatch import fnmatchcase
from typing import NamedTuple

from webhook.admission.review import WRITE_WAIT_SECONDS, Request, SendingPod, decode_object
from webhook.cluster.access import may
from webhook.graph.fields import Json, items, mapping, text, texts
from webhook.graph.finalizers import is_kubernetes_own
from webhook.graph.grants import identity_of
from webhook.graph.node import LinkType, Node, Workload
from webhook.graph.records import Controller, Observation
from webhook.graph.refs import WORKLOADS, Ref
from webhook.runtime.context import Context
from webhook.telemetry.log import log

MAX_OBSERVATIONS = 1000
MAX_CONTROLLERS = 32
MAX_PENDING = 256
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _AddedFinalizer(NamedTuple):
    """What a review says: this Pod adds this finalizer to this object.

    Nothing is stored until the API has confirmed all of it.
    """

    target: Ref
    finalizer: str
    pod: SendingPod


class FinalizerObserver:
    """Stores an `Observation` for each controller that it sees adding a finalizer, and can confirm."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pending: set[tuple[str, str, Ref]] = set()

    def note(self, request: Request) -> None:
        """Take in the review of an UPDATE. Confirming and storing what it shows goes on in the background."""
        context, pod = self._context, request.user_info.pod
        if not (request.has_effects and pod):
            return
        new, old = decode_object(request.object), decode_object(request.old_object)
        for finalizer in _own_finalizers(new, old, request.field_manager, context.cache.catalog.appliers):
            addition = _AddedFinalizer(request.ref(text(new, "metadata", "name")), finalizer, pod)
            key = (addition.target.kind, finalizer, pod.ref)
            if key not in self._pending and len(self._pending) < MAX_PENDING and not self._is_known(addition):
                self._pending.add(key)
                context.background.start(
                    self._learn(key, addition), "observation-not-stored", finalizer=finalizer
                )

    def _is_known(self, addition: _AddedFinalizer) -> bool:
        observation = self._context.graph.records.get(
            Observation, Observation.key_for(addition.target.kind, addition.finalizer)
        )
        return observation is not None and self._controller(addition) in observation.controllers

    def _owner_chain(self, pod: Ref) -> list[Node]:
        """The Pod, its owner and so on, as far as the graph has them."""
        graph = self._context.graph
        chain = graph.find([pod])
        while chain and len(chain) < 3 and chain[-1].ref.kind not in WORKLOADS:
            owners = graph.owners(chain[-1])
            if not owners:
                break
            chain.append(owners[0])
        return chain

    def _controller(self, addition: _AddedFinalizer) -> Controller | None:
        """The workload that runs the Pod, if the graph confirms the Pod's UID and account.

        None for a Job or a bare Pod, which will not be there to remove the finalizer.
        """
        pod, chain = addition.pod, self._owner_chain(addition.pod.ref)
        if not chain or chain[0].uid != pod.uid or chain[0].targets(LinkType.RUNS_AS) != [pod.account]:
            return None
        top = chain[-1]
        if top.ref.kind not in WORKLOADS or not isinstance(top.details, Workload):
            return None
        return Controller(top.ref, pod.account.name, top.details.program)

    async def _learn(self, key: tuple[str, str, Ref], addition: _AddedFinalizer) -> None:
        try:
            if await self._is_written(addition) and (controller := await self._confirm(addition)):
                await self._store(addition, controller)
            else:
                log("observation-unconfirmed", finalizer=addition.finalizer, pod=addition.pod.ref.path)
        finally:
            self._pending.remove(key)

    async def _is_written(self, addition: _AddedFinalizer) -> bool:
        """Wait until the watch shows the finalizer on the object. False if it does not appear in time."""
        cache = self._context.cache
        return await cache.changed.wait_until(
            lambda: any(
                addition.finalizer in node.finalizers for node in cache.graph.find([addition.target])
            ),
            WRITE_WAIT_SECONDS,
        )

    async def _confirm(self, addition: _AddedFinalizer) -> Controller | None:
        """The Pod's controller, if the Pod exists and its account may update or patch the object."""
        context = self._context
        await context.cache.refresh([addition.pod.ref])
        controller, kind = self._controller(addition), context.graph.kinds.get(addition.target.kind)
        for verb in ("update", "patch") if controller and kind else ():
            if kind and await may(
                context.api, verb, kind, addition.target, identity_of(addition.pod.account)
            ):
                return controller
        return None

    async def _store(self, addition: _AddedFinalizer, controller: Controller) -> None:
        context, kind = self._context, addition.target.kind

        def add(old: Observation | None) -> Observation | None:
            if old is None and len(list(context.graph.records.all(Observation))) >= MAX_OBSERVATIONS:
                log("observation-not-stored", logging.WARNING, finalizer=addition.finalizer, cause="too many")
                return None
            others = [one for one in old.controllers if one.workload != controller.workload] if old else []
            # If the list is too long, the workloads that no longer exist are dropped first.
            others.sort(key=lambda one: context.graph.get(one.workload) is not None)
            return Observation(kind, addition.finalizer, (*others, controller)[-MAX_CONTROLLERS:])

        await context.store.update(Observation, Observation.key_for(kind, addition.finalizer), add)
        log("observed", kind=kind, finalizer=addition.finalizer, controller=str(controller.workload))


def _own_finalizers(new: Json, old: Json, manager: str, appliers: list[str]) -> list[str]:
    """The finalizers that the sender adds as their controller, and not by applying someone's manifest."""
    if _authored_fields(new) != _authored_fields(old):
        return []
    applied = text(new, "metadata", "annotations", _LAST_APPLIED)
    added = set(texts(new, "metadata", "finalizers")) - set(texts(old, "metadata", "finalizers"))
    return [
        finalizer
        for finalizer in added
        if f'"{finalizer}"' not in applied
        and not is_kubernetes_own(finalizer)
        and not _is_from_applier(new, finalizer, manager, appliers)
    ]


def _is_from_applier(body: Json, finalizer: str, manager: str, appliers: list[str]) -> bool:
    """Whether a tool that writes others' manifests, such as kubectl or a deployer, added the finalizer."""
    # A client that names no field manager gets one from its user agent, which only `managedFields` shows.
    entries = [
        entry
        for entry in items(body, "metadata", "managedFields")
        if f'v:"{finalizer}"' in mapping(entry, "fieldsV1", "f:metadata", "f:finalizers")
    ]
    managers = [manager, *(text(entry, "manager") for entry in entries)]
    return any(fnmatchcase(one, pattern) for one in managers for pattern in appliers) or any(
        text(entry, "operation") == "Apply" and "f:spec" in mapping(entry, "fieldsV1") for entry in entries
    )


def _authored_fields(body: Json) -> object:
    """The parts of an object that its author writes: everything but status and metadata, plus the labels."""
    return _without_zero_values(body | {"metadata": mapping(body, "metadata", "labels"), "status": None})


def _without_zero_values(value: object) -> object:
    """Drop empty fields: a typed client writes back zero values for those that the author left out."""
    if isinstance(value, dict):
        return {key: filled for key, inner in value.items() if (filled := _without_zero_values(inner))}
    return [_without_zero_values(inner) for inner in value] if isinstance(value, list) else value
