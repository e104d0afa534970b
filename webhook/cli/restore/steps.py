"""Gives one kept volume back, a step at a time.

Each step reads the volume and the claim, and makes at most one change to them. No disk can be destroyed in
any of the states in between, so a run may end anywhere, and the next one goes on from there:

1. The volume is reserved for the claim's name, and stays `Retain`.
2. A claim that is on another volume is deleted with its Pods, once that volume is kept too.
3. The claim is created with the volume's name, unless its controller is quicker.
4. Once both are bound, the volume gets its former policy back.
"""

import time
from collections.abc import Callable

from msgspec.structs import replace

from webhook.cli.exits import Refused
from webhook.cli.restore.plan import has_to_go, is_terminating, pods_holding
from webhook.cluster.api import FIELD_MANAGER, Api
from webhook.cluster.discovery import CLAIMS, NAMESPACES, PODS, VOLUMES
from webhook.cluster.errors import ApiError
from webhook.formatting.text import timestamp
from webhook.graph.confirmation_scope import scoped_annotations
from webhook.graph.fields import Json, items, mapping, namespace_and_name, resource_version, text
from webhook.graph.kept_volumes import POLICY, KeptRecord, KeptState, KeptVolume, read_kept, record_on
from webhook.graph.refs import ApiKind
from webhook.volumes.choice import SWAP_REASON
from webhook.volumes.marks import claim_manifest, ending, keeping, new_record, reserving

# A controller may create the claim again before this does. If it asks for more than the kept volume has, it
# then gets yet another new one.
MAX_SWAPS = 3
CONFIRMED_SECONDS = 600
USER = "pruneguard restore"


class Restoration:
    """The restore of one volume. Call `step` until it returns ""."""

    def __init__(self, api: Api, kept: KeptVolume, clock: Callable[[], float] = time.time) -> None:
        self._api, self._name, self._claim, self._clock = api, kept.name, kept.claim, clock
        self._swapped: set[str] = set()  # the UIDs of the claims that this run has deleted
        self._owners: list[Json] = []  # those of the last of these claims

    async def step(self) -> str:
        """Returns what it is waiting for. Raises `Refused` if the volume cannot be restored any more."""
        try:
            return await self._step()
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            return "the cluster to stop changing"

    async def _step(self) -> str:
        # In this order: a volume's record may be renewed for a claim's delete that has yet to show.
        volume = await self._api.get(VOLUMES, "", self._name) or {}
        claim = await self._api.get(CLAIMS, *self._claim[1:])
        kept, record, uid = read_kept(volume), record_on(volume), text(claim, "metadata", "uid")
        has_it = text(claim, "spec", "volumeName") == self._name and not is_terminating(claim)
        if has_it and volume and (kept is None or kept.claim_uid == uid):
            return ""
        if kept is None or record is None or (kept.state is KeptState.FREED and not has_it):
            raise Refused(f"volume {self._name} is not kept any more")
        holder = text(volume, "spec", "claimRef", "namespace"), text(volume, "spec", "claimRef", "name")
        if kept.state is KeptState.BOUND and holder != self._claim[1:]:
            raise Refused(f"volume {self._name} has been given to claim {'/'.join(holder)}")
        if holder != self._claim[1:] or kept.bound_uid not in ("", uid):
            # A claim that exists now is what its deployer or its controller wants.
            wanted = replace(record, claim=claim_manifest(claim)) if claim else record
            await self._api.patch(VOLUMES, "", self._name, reserving(kept, wanted, self._clock()))
            return "the volume to be reserved"
        if claim is None:
            return await self._create(record)
        if has_to_go(claim, kept):
            return await self._remove(claim, record)
        if not has_it:
            await self._patch(CLAIMS, claim, {"spec": {"volumeName": self._name}})
        elif kept.bound_uid == uid:
            # Kubernetes' two workers often collide here, and try again only after 15 s or after this change.
            await self._disown(CLAIMS, claim, {"f:spec": {"f:volumeName": {}}})
            if {text(one, "status", "phase") for one in (volume, claim)} == {"Bound"}:
                await self._api.patch(VOLUMES, "", self._name, ending(kept))
                return ""
        return "Kubernetes to bind the claim"

    async def _create(self, record: KeptRecord) -> str:
        namespace = await self._api.get(NAMESPACES, "", self._claim.namespace)
        if is_terminating(namespace):
            return f"Namespace {self._claim.namespace} to finish terminating"
        if namespace is None:
            namespace = await self._api.create(NAMESPACES, record.namespace)
            own_name: Json = {"f:metadata": {"f:labels": {"f:kubernetes.io/metadata.name": {}}}}
            await self._disown(NAMESPACES, namespace, own_name)
        metadata = mapping(record.claim, "metadata") | {"ownerReferences": self._owners}
        spec = mapping(record.claim, "spec") | {"volumeName": self._name}
        await self._api.create(CLAIMS, {"metadata": metadata, "spec": spec})
        return "Kubernetes to bind the claim"

    async def _remove(self, claim: Json, record: KeptRecord) -> str:
        """Delete the claim that is in the way, and then the Pods that hold it."""
        uid = text(claim, "metadata", "uid")
        if len(self._swapped | {uid}) > MAX_SWAPS:
            raise Refused(
                f"{self._claim} keeps coming back on a new volume. Stop what creates it, and run this again"
            )
        await self._keep_volume_of(claim, record)
        if not is_terminating(claim):
            # Protection would refuse the delete, also while no server answers.
            until = timestamp(self._clock() + CONFIRMED_SECONDS)
            annotations = scoped_annotations(SWAP_REASON, [uid], until)
            await self._patch(CLAIMS, claim, {"metadata": {"annotations": annotations}})
            await self._api.delete(CLAIMS, *self._claim[1:], uid=uid)
            self._swapped.add(uid)
            self._owners = [
                one for one in items(claim, "metadata", "ownerReferences") if one["kind"] != "Pod"
            ]
            return "the present claim to go"
        pods = pods_holding(await self._api.list_all(PODS, self._claim.namespace), self._claim.name)
        for pod in (one for one in pods if not is_terminating(one)):
            await self._api.delete(PODS, *namespace_and_name(pod), uid=text(pod, "metadata", "uid"))
        return f"Pod {text(pods[0], 'metadata', 'name')} to stop" if pods else "the present claim to go"

    async def _keep_volume_of(self, claim: Json, like: KeptRecord) -> None:
        """An intact claim's record is renewed, or the leader might be about to put the policy back."""
        volume = await self._api.get(VOLUMES, "", text(claim, "spec", "volumeName"))
        if volume is None or text(volume, "spec", "claimRef", "uid") != text(claim, "metadata", "uid"):
            return
        earlier, policy = record_on(volume), text(volume, "spec", POLICY)
        if policy == "Retain" and (earlier is None or is_terminating(claim)):
            return
        name, uid = text(volume, "metadata", "name"), text(volume, "metadata", "uid")
        if is_terminating(volume) or policy == "Recycle":
            raise Refused(
                f"{self._claim} is on volume {name}, which is to be deleted or recycled, and cannot be kept"
            )
        record = new_record(claim, like.namespace, USER, self._clock(), like.seconds)
        await self._api.patch(VOLUMES, "", name, keeping(uid, resource_version(volume), record))

    async def _disown(self, kind: ApiKind, body: Json, but: Json) -> None:
        """Give up the fields that this command has written, or Helm 4's next change to one would conflict."""
        entries = items(body, "metadata", "managedFields")
        left = [one | {"fieldsV1": but} if one.get("manager") == FIELD_MANAGER else one for one in entries]
        if left != entries:
            await self._patch(kind, body, {"metadata": {"managedFields": left}})

    async def _patch(self, kind: ApiKind, body: Json, changes: Json) -> None:
        metadata = mapping(changes, "metadata") | {"resourceVersion": str(resource_version(body))}
        await self._api.patch(kind, *namespace_and_name(body), changes | {"metadata": metadata})
