"""Reads which kept volumes a restore would give back, and what is in their way."""

from itertools import groupby
from typing import NamedTuple

from webhook.cli.exits import BadInput, Refused
from webhook.cluster.access import may
from webhook.cluster.api import Api
from webhook.cluster.discovery import CLAIMS, NAMESPACES, PODS, VOLUMES
from webhook.graph.fields import Json, items, text, texts
from webhook.graph.kept_volumes import KEPT, RESTORED, KeptState, KeptVolume, read_kept
from webhook.graph.refs import VOLUME, Ref, namespace_ref
from webhook.volumes.choice import is_about, ranked


class Restore(NamedTuple):
    """One claim, and the volume that it is to get."""

    kept: KeptVolume
    others: list[KeptVolume]  # the other volumes that are kept for its name
    present: Json | None  # the claim that has the name now
    pods: list[Json]  # those that have to stop, so that the present claim can go


class RestorePlan(NamedTuple):
    """All that one run of `restore` is to do."""

    restores: list[Restore]
    done: list[list[KeptVolume]]  # for each claim that has been restored before, what is still kept for it
    creates_namespace: bool


async def read_plan(api: Api, target: Ref) -> RestorePlan:
    """`target` is a claim, a Namespace or a volume."""
    bodies = {text(one, "metadata", "name"): one for one in await api.list_all(VOLUMES, labels=KEPT)}
    marked = filter(None, map(read_kept, bodies.values()))
    volumes = ranked(one for one in marked if one.state is not KeptState.FREED)
    named = [one for one in volumes if is_about(target, one)]
    if not named:
        return RestorePlan([], [], False)
    namespace, restores, done = named[0].claim.namespace, [], []
    claims = {text(one, "metadata", "name"): one for one in await api.list_all(CLAIMS, namespace)}
    pods = await api.list_all(PODS, namespace)
    for claim, group in groupby(named, key=lambda one: one.claim):
        present = claims.get(claim.name)
        candidates = [one for one in group if not _stays_with_its_claim(one, present)]
        begun = [one for one in volumes if one.claim == claim and _is_begun(one, present)]
        if not candidates:
            continue
        if target.kind != VOLUME and not begun and await _was_restored(api, present):
            done.append(candidates)
            continue
        kept = (candidates if target.kind == VOLUME else begun or candidates)[0]
        if begun and kept not in begun:
            raise Refused(f"first finish the restore of pv/{begun[0].name}, which has begun for {claim}")
        _check_fit(bodies[kept.name], present, claim)
        in_the_way = pods_holding(pods, claim.name) if has_to_go(present, kept) else []
        restores.append(Restore(kept, [one for one in candidates if one != kept], present, in_the_way))
    return RestorePlan(restores, done, await api.get(NAMESPACES, "", namespace) is None)


def is_terminating(body: Json | None) -> bool:
    return bool(text(body, "metadata", "deletionTimestamp"))


def has_to_go(claim: Json | None, kept: KeptVolume) -> bool:
    """A claim's volume cannot be changed once it is set."""
    return is_terminating(claim) or text(claim, "spec", "volumeName") not in ("", kept.name)


def pods_holding(pods: list[Json], claim: str) -> list[Json]:
    """The Pods for which Kubernetes keeps a deleted claim. One that is not scheduled does not count."""
    return [
        pod
        for pod in pods
        if text(pod, "spec", "nodeName")
        and any(
            text(one, "persistentVolumeClaim", "claimName") == claim for one in items(pod, "spec", "volumes")
        )
    ]


def _stays_with_its_claim(kept: KeptVolume, present: Json | None) -> bool:
    """Whether the claim's delete was admitted, and has not happened."""
    return text(present, "metadata", "uid") == kept.claim_uid and not is_terminating(present)


def _is_begun(kept: KeptVolume, present: Json | None) -> bool:
    is_with_new_claim = kept.claim_uid != kept.bound_uid == text(present, "metadata", "uid")
    return kept.state is KeptState.RESERVED or is_with_new_claim


async def _was_restored(api: Api, present: Json | None) -> bool:
    """If so, running the same command again must not swap the volumes back."""
    volume = (
        None if is_terminating(present) else await api.get(VOLUMES, "", text(present, "spec", "volumeName"))
    )
    return bool(text(volume, "metadata", "annotations", RESTORED))


def _check_fit(volume: Json, present: Json | None, claim: Ref) -> None:
    """Kubernetes binds a claim to the volume that is reserved for it without these checks."""
    if present is None:
        return
    modes = {text(one, "spec", "volumeMode") or "Filesystem" for one in (volume, present)}
    if len(modes) > 1 or set(texts(present, "spec", "accessModes")) - set(
        texts(volume, "spec", "accessModes")
    ):
        raise Refused(
            f"nothing was restored: {claim} now asks for a volumeMode or accessModes that its kept volume "
            "lacks. Delete the claim, or have it created as it was"
        )


async def check_rights(api: Api, plan: RestorePlan) -> None:
    """Check the rights first, so that a missing one leaves no work half done."""
    namespace = plan.restores[0].kept.claim.namespace
    wanted = [("patch", VOLUMES), ("create", CLAIMS), ("patch", CLAIMS)]
    wanted += [("create", NAMESPACES), ("patch", NAMESPACES)] if plan.creates_namespace else []
    wanted += [("delete", CLAIMS)] if any(has_to_go(one.present, one.kept) for one in plan.restores) else []
    wanted += [("delete", PODS)] if any(one.pods for one in plan.restores) else []
    for verb, kind in wanted:
        scope = Ref(kind.kind, namespace if kind.namespaced else "", "")
        if not await may(api, verb, kind, scope):
            where = f" in {namespace_ref(namespace)}" if kind.namespaced else ""
            raise BadInput(f"nothing was restored: you may not {verb} {kind.plural}{where}")
