"""Claims, volumes and disks on plain data, with a server and with `restore` in front of them.

Kubernetes' volume controller and a provisioner are modelled after their source, one change at a time, so a
test decides what comes between any two requests. The lab's tests run the same code on the real controller.
"""

import json
from types import SimpleNamespace

from lab.reviews import review_of
from tests.support.worlds.rig import PlainApi
from tests.support.worlds.world import NOW, World
from webhook.admission.router import Router
from webhook.cli.restore.plan import pods_holding, read_plan
from webhook.cli.restore.steps import Restoration
from webhook.cluster.cache import Cache
from webhook.cluster.discovery import CLAIMS, CONFIG_MAPS, NAMESPACES, PODS, VOLUMES
from webhook.cluster.errors import ApiError
from webhook.cluster.store import Store
from webhook.controllers.volumes.loop import KeptVolumes
from webhook.formatting.text import timestamp
from webhook.graph.kept_volumes import POLICY, read_kept
from webhook.graph.refs import CLAIM, POD, VOLUME, Ref
from webhook.runtime.context import REGISTRATION, Context
from webhook.runtime.settings import Settings
from webhook.server.codec import decode_review

DAY, WEEK = 86400, 7 * 86400
DATA = Ref(CLAIM, "shop", "data")


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    return {
        key: merged(old.get(key), patch[key]) if key in patch else old[key]
        for key in old | patch
        if patch.get(key, True) is not None
    }


class StorageApi(PlainApi):
    """It calls `on_request` before each request, and `on_write` after each write. Either may raise."""

    def __init__(self, storage):
        super().__init__(storage.world)
        self.storage = storage
        self.on_request = self.on_write = lambda: None

    async def get(self, *args, **options):
        self.on_request()
        return await super().get(*args, **options)

    find = get

    async def patch(self, kind, namespace, name, changes, *, dry_run=False):
        self.on_request()
        ref = Ref(kind.kind, namespace, name)
        if ref not in self.world.bodies:
            raise ApiError(404, "not found")
        if changes["metadata"]["resourceVersion"] != self.world.metadata(ref)["resourceVersion"]:
            raise ApiError(409, "conflict")
        body = merged(self.world.bodies[ref], changes)
        if not dry_run:
            self.world.bodies[ref] = body
            self.world.sync(ref)
            self.on_write()
        return body

    async def create(self, kind, body):
        if kind not in (CLAIMS, NAMESPACES):
            return await super().create(kind, body)
        self.on_request()
        metadata = body["metadata"]
        ref = Ref(kind.kind, metadata.get("namespace", ""), metadata["name"])
        if ref in self.world.bodies:
            raise ApiError(409, "exists")
        marks = {field: metadata.get(field) for field in ("labels", "annotations")}
        self.world.add(ref.kind, ref.path, **marks, spec=body.get("spec", {}), status={"phase": "Pending"})
        self.on_write()
        return self.body(ref)

    async def delete(self, kind, namespace, name, *, uid):
        self.on_request()
        ref = Ref(kind.kind, namespace, name)
        if ref in self.world.bodies and self.world.metadata(ref)["uid"] == uid:
            if kind == PODS:
                self.world.remove(ref)
            elif refusal := (await self.storage.delete(ref)).refusal:
                raise ApiError(403, refusal)
            self.on_write()


class Storage:
    """An enforced namespace `shop`. Call `restart` first. Volumes go by their names."""

    def __init__(self):
        self.world, self.now, self.events = World(), NOW, []
        self.world.graph.kinds |= {one.kind: one for one in (CLAIMS, CONFIG_MAPS, NAMESPACES, PODS, VOLUMES)}
        self.world.add(REGISTRATION.kind, REGISTRATION.name)
        self.world.namespace("shop")
        self.api, self.user_api = StorageApi(self), StorageApi(self)  # the server's, and that of `restore`
        self.disks = {}
        self.context = self.leader = None
        self.on_bind = self.on_delete = self.on_destroy = lambda *_: None

    async def restart(self, **settings):
        self.context, self.leader = await self.replica(**settings), None
        return self

    async def replica(self, **settings):
        cache = Cache(self.api, self.world.catalog)
        store = Store(self.api, "pruneguard-system", cache.graph.records, cache.changed)
        events = SimpleNamespace(emit=lambda *event, **_: self.events.append(event[2:]))
        await cache.load()
        await store.refresh()
        return Context(Settings(**settings), self.api, cache, store, events, lambda: self.now)

    async def catch_up(self):
        await self.context.cache.load()

    async def lead(self):
        self.leader = self.leader or KeptVolumes(self.context)
        return await self.leader.run_once()

    async def settle(self, seconds=0):
        """Let everyone finish, and again after that many seconds."""
        for passed in (0, seconds):
            self.now += passed
            self.run_controllers()
            if self.context:
                await self.catch_up()
                await self.lead()
                self.run_controllers()
                await self.catch_up()

    def create(self, claim=DATA, size="10Gi", **options):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
        return self.world.add(CLAIM, claim.path, spec=spec, status={"phase": "Pending"}, **options)

    async def write(self, data, claim=DATA, **options):
        """Create a claim whose disk holds `data`, and return its volume."""
        self.create(claim, **options)
        await self.settle()
        self.disks[self.volume_of(claim)] = data
        return self.volume_of(claim)

    def mount(self, claim=DATA):
        volumes = [{"persistentVolumeClaim": {"claimName": claim.name}}]
        return self.world.add(POD, claim.path, spec={"nodeName": "node", "volumes": volumes})

    def volume_of(self, claim=DATA):
        return self.world.bodies.get(claim, {}).get("spec", {}).get("volumeName")

    def volume(self, name):
        return self.world.bodies[Ref(VOLUME, "", name)]

    def kept(self, name):
        return read_kept(self.volume(name))

    def change(self, ref, **patch):
        self.world.bodies[ref] = merged(self.world.bodies[ref], patch)
        self.world.sync(ref)

    def refs(self, kind):
        return [ref for ref in self.world.bodies if ref.kind == kind]

    async def review(self, operation, ref, route="delete", context=None, **fields):
        body = {"old" if operation == "DELETE" else "new": self.api.body(ref)}
        request = decode_review(json.dumps(review_of(operation, **body, **fields)).encode())
        request.from_api_server = True
        return await Router(context or self.context).review(route, request)

    async def delete(self, claim=DATA, context=None):
        """Send a claim's delete. With no server it is admitted."""
        uid = self.world.metadata(claim)["uid"]
        answer = await self.review("DELETE", claim, context=context) if self.context else None
        is_there = claim in self.world.bodies and self.world.metadata(claim)["uid"] == uid
        if is_there and not (answer and answer.refusal):
            self.on_delete(claim)
            self.world.start_deleting(claim, at=self.now)
        return answer or SimpleNamespace(refusal="")

    async def restorations(self, target=DATA):
        plan = await read_plan(self.user_api, target)
        return {one.kept: Restoration(self.user_api, one.kept, lambda: self.now) for one in plan.restores}

    async def restore(self, target=DATA, between=lambda: None):
        """Run `restore` to its end. Returns the volumes that it has given back."""
        restorations = await self.restorations(target)
        for restoration in restorations.values():
            for _ in range(40):
                if not await restoration.step():
                    break
                self.run_controllers()
                between()
            else:
                raise AssertionError("the restore does not end")
        return [kept.name for kept in restorations]

    def run_controllers(self):
        while any(self.sync(ref) for ref in (*self.refs(CLAIM), *self.refs(VOLUME))):
            pass

    def sync(self, ref):
        """Make the next change that is due to a claim or a volume. False if there is none."""
        before = self.world.changes
        (self._sync_claim if ref.kind == CLAIM else self._sync_volume)(ref, self.world.bodies[ref])
        return self.world.changes != before

    def _sync_claim(self, ref, claim):
        uid, wanted = claim["metadata"]["uid"], claim["spec"].get("volumeName")
        if "deletionTimestamp" in claim["metadata"]:
            if not pods_holding([self.world.bodies[pod] for pod in self.refs(POD)], ref.name):
                self.world.remove(ref)
            return
        if claim["status"]["phase"] == "Bound":
            return
        size, reference = (
            claim["spec"]["resources"]["requests"],
            {"namespace": ref.namespace, "name": ref.name},
        )
        for one in self.refs(VOLUME):
            spec = self.world.bodies[one]["spec"]
            is_offered = spec["claimRef"].get("uid", uid) == uid and spec["claimRef"]["name"] == ref.name
            if is_offered and (wanted == one.name or (not wanted and spec["capacity"] == size)):
                if "uid" not in spec["claimRef"]:
                    self.on_bind(one.name, ref)
                    self.change(one, spec={"claimRef": {"uid": uid}})
                elif self.world.bodies[one]["status"]["phase"] != "Bound":
                    self._set_phase(one, "Bound")
                else:
                    self.change(ref, spec={"volumeName": one.name}, status={"phase": "Bound"})
                return
        if not wanted:
            spec = {"claimRef": reference | {"uid": uid}, "capacity": size, POLICY: "Delete"}
            spec |= {"accessModes": claim["spec"]["accessModes"], "csi": {"driver": "disks"}}
            new = self.world.add(VOLUME, f"pvc-{uid}", spec=spec, status={"phase": "Pending"})
            self.world.metadata(new).update(
                creationTimestamp=timestamp(self.now), finalizers=["kubernetes.io/pv-protection"]
            )
            self.disks[new.name] = ""

    def _sync_volume(self, ref, volume):
        reference, phase = volume["spec"]["claimRef"], volume["status"]["phase"]
        claim = self.world.bodies.get(Ref(CLAIM, reference["namespace"], reference["name"]))
        if phase == "Released" and volume["spec"][POLICY] == "Delete":
            self.on_destroy(ref.name)
            del self.disks[ref.name]
            self.world.remove(ref)
        elif "uid" not in reference:
            self._set_phase(ref, "Available")
        elif claim is None or claim["metadata"]["uid"] != reference["uid"]:
            self._set_phase(ref, "Released")
        elif claim["spec"].get("volumeName", ref.name) != ref.name:  # its claim is bound elsewhere
            if volume["spec"][POLICY] == "Delete":
                self._set_phase(ref, "Released")
            else:
                self.change(ref, spec={"claimRef": {"uid": None}})

    def _set_phase(self, ref, phase):
        if self.world.bodies[ref]["status"]["phase"] != phase:
            self.change(ref, status={"phase": phase, "lastPhaseTransitionTime": timestamp(self.now)})
