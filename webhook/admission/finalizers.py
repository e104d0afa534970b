"""Learning who finalizes what, from the updates that add a finalizer."""

import asyncio
import logging
from fnmatch import fnmatchcase
from typing import NamedTuple

from webhook.admission.review import ALLOW, Request, Response, decode_object
from webhook.cluster.access import identity_of, may
from webhook.cluster.errors import ClusterError
from webhook.graph.fields import Json, items, mapping, text, texts
from webhook.graph.node import LinkType, Node, Workload
from webhook.graph.records import Controller, Observation
from webhook.graph.refs import POD, WORKLOADS, Ref
from webhook.needs.finalizers import is_kubernetes_own
from webhook.profiles.core import account_named
from webhook.runtime.context import Context
from webhook.telemetry.log import log, log_failure

MAX_OBSERVATIONS = 1000
MAX_CONTROLLERS = 32
MAX_PENDING = 256
# The review comes before the write, which may still fail.
SECONDS_TO_LAND = 5
_POD_NAME, _POD_UID = "authentication.kubernetes.io/pod-name", "authentication.kubernetes.io/pod-uid"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Claim(NamedTuple):
    """What a review says. None of it is believed until the API agrees."""

    target: Ref
    finalizer: str
    account: Ref
    pod: Ref
    pod_uid: str


class FinalizerObserver:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._pending: dict[tuple[str, str, Ref], asyncio.Task[None]] = {}

    async def review(self, request: Request) -> Response:
        """Always allows, and at once: the learning goes on afterwards."""
        account, extra = account_named(request.user_info.username), request.user_info.extra or {}
        if request.operation != "UPDATE" or not (request.has_effects and account and extra.get(_POD_NAME)):
            return ALLOW
        new, old = decode_object(request.object), decode_object(request.old_object)
        pod, pod_uid = Ref(POD, account.namespace, extra[_POD_NAME][0]), "".join(extra.get(_POD_UID, ()))
        appliers = self._context.cache.catalog.appliers
        for finalizer in _own_finalizers(new, old, request.field_manager, appliers):
            claim = _Claim(request.ref(text(new, "metadata", "name")), finalizer, account, pod, pod_uid)
            key = (claim.target.kind, finalizer, pod)
            if key not in self._pending and len(self._pending) < MAX_PENDING and not self._is_known(claim):
                self._pending[key] = asyncio.create_task(self._learn(key, claim))
        return ALLOW

    def _is_known(self, claim: _Claim) -> bool:
        observation = self._context.graph.records.get(
            Observation, Observation.key_for(claim.target.kind, claim.finalizer)
        )
        return observation is not None and self._controller(claim) in observation.controllers

    def _lineage(self, pod: Ref) -> list[Node]:
        """The Pod, its owner and so on, as far as the graph has them."""
        graph = self._context.graph
        lineage = graph.find([pod])
        while lineage and len(lineage) < 3 and lineage[-1].ref.kind not in WORKLOADS:
            owners = graph.owners(lineage[-1])
            if not owners:
                break
            lineage.append(owners[0])
        return lineage

    def _controller(self, claim: _Claim) -> Controller | None:
        """None for a Job or a bare Pod: a script is not a controller."""
        lineage = self._lineage(claim.pod)
        if (
            not lineage
            or lineage[0].uid != claim.pod_uid
            or lineage[0].targets(LinkType.RUNS_AS) != [claim.account]
        ):
            return None
        top = lineage[-1]
        if top.ref.kind not in WORKLOADS or not isinstance(top.details, Workload):
            return None
        return Controller(top.ref, claim.account.name, top.details.program)

    async def _learn(self, key: tuple[str, str, Ref], claim: _Claim) -> None:
        try:
            if await self._has_landed(claim) and (controller := await self._confirm(claim)):
                await self._store(claim, controller)
            else:
                log("observation-unconfirmed", finalizer=claim.finalizer, pod=claim.pod.path)
        except ClusterError as error:
            log("observation-not-stored", logging.WARNING, finalizer=claim.finalizer, cause=str(error))
        except Exception as error:
            log_failure("observation-not-stored", error)
        finally:
            del self._pending[key]

    async def _has_landed(self, claim: _Claim) -> bool:
        cache, loop = self._context.cache, asyncio.get_running_loop()
        deadline = loop.time() + SECONDS_TO_LAND
        while True:
            node = cache.graph.get(claim.target)
            if node is not None and claim.finalizer in node.finalizers:
                return True
            if loop.time() > deadline:
                return False
            await cache.changed.after(cache.changed.count, deadline - loop.time())

    async def _confirm(self, claim: _Claim) -> Controller | None:
        context = self._context
        await context.cache.refresh([claim.pod])
        controller, kind = self._controller(claim), context.graph.kinds.get(claim.target.kind)
        for verb in ("update", "patch") if controller and kind else ():
            if kind and await may(context.api, verb, kind, claim.target, identity_of(claim.account)):
                return controller
        return None

    async def _store(self, claim: _Claim, controller: Controller) -> None:
        context, kind = self._context, claim.target.kind

        def add(old: Observation | None) -> Observation | None:
            if old is None and len(list(context.graph.records.all(Observation))) >= MAX_OBSERVATIONS:
                log("observation-not-stored", logging.WARNING, finalizer=claim.finalizer, cause="too many")
                return None
            others = [one for one in old.controllers if one.workload != controller.workload] if old else []
            # When it is full, those that have gone make room first.
            others.sort(key=lambda one: context.graph.get(one.workload) is not None)
            return Observation(kind, claim.finalizer, (*others, controller)[-MAX_CONTROLLERS:])

        await context.store.update(Observation, Observation.key_for(kind, claim.finalizer), add)
        log("observed", kind=kind, finalizer=claim.finalizer, controller=str(controller.workload))


def _own_finalizers(new: Json, old: Json, manager: str, appliers: list[str]) -> list[str]:
    """Those that the sender adds for itself, rather than as part of an object that it applies."""
    if _content(new) != _content(old):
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


def _content(body: Json) -> object:
    """What an object's author writes."""
    return _filled(body | {"metadata": mapping(body, "metadata", "labels"), "status": None})


def _filled(value: object) -> object:
    """A typed client writes back the zero values of fields that the author left out."""
    if isinstance(value, dict):
        return {key: filled for key, inner in value.items() if (filled := _filled(inner))}
    return [_filled(inner) for inner in value] if isinstance(value, list) else value
