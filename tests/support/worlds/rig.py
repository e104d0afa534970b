"""The server's reviews and clean-up loops on plain data, so that a test decides when each of them runs.

Its watches deliver only on `catch_up`, so whatever the server does not read live is out of date. The lab's
tests show that the same code works on a real API server.
"""

import asyncio
import functools
import json
from types import SimpleNamespace

import msgspec

from lab.reviews import review_of
from tests.support.charts import pack, release_json
from tests.support.worlds.world import (
    DEPLOYMENT,
    FINALIZER,
    FLUX,
    KUSTOMIZATION,
    NOW,
    WIDGET,
    World,
    inventory_entry,
)
from webhook.admission.router import Router
from webhook.cluster.api import Page
from webhook.cluster.cache import Cache
from webhook.cluster.errors import ApiError
from webhook.cluster.releases import load_release_contents
from webhook.cluster.store import Store
from webhook.controllers.housekeeping import tidy_records
from webhook.controllers.sweep.loop import Sweeps
from webhook.graph import refs
from webhook.graph.names import MODE
from webhook.graph.refs import ApiKind, Ref, namespace_ref
from webhook.postponed.loop import PostponedDeletes
from webhook.runtime.context import REGISTRATION, Context
from webhook.runtime.settings import Settings
from webhook.server.codec import decode_review

PROFILE = (
    f"version: 1\nname: own\ncontrollers: [{{name: op, finalizers: {FINALIZER}, workload: {{name: op}}}}]"
)
CLAIM = refs.CLAIM
HOME, OPS = namespace_ref("home"), namespace_ref("ops")
RELEASE = Ref(refs.RELEASE, "home", "app")
OPERATOR, ACCOUNT, MOUNT = (Ref(kind, "ops", "op") for kind in (DEPLOYMENT, refs.ACCOUNT, refs.SECRET))
ROLE, BINDING = Ref(refs.CLUSTER_ROLE, "", "op"), Ref(refs.CLUSTER_ROLE_BINDING, "", "op")
RESOURCE, HOOK = Ref(WIDGET, "home", "one"), Ref(refs.ACCOUNT, "home", "setup")
CONTROLLER = (OPERATOR, BINDING, ROLE, MOUNT, ACCOUNT, OPS)
MEMBERS = (*CONTROLLER, RESOURCE)  # in the order in which Helm deletes them
_NAMESPACED = (refs.POD, refs.CONFIG_MAP, refs.LEASE, refs.ROLE_BINDING, CLAIM, KUSTOMIZATION)


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


class PlainApi:
    """The methods of the product's API client, answered from a `World`."""

    def __init__(self, world):
        self.world = world
        self.unlistable = set()
        self.may_delete = True  # the answer to every access review of a user
        self.may_delete_itself = True
        self.before_delete = lambda ref, propagation: None

    def body(self, ref):
        kind = self.world.graph.kinds[ref.kind]
        typed = {"apiVersion": kind.api_version, "kind": ref.short_kind, **self.world.bodies[ref]}
        return msgspec.json.decode(msgspec.json.encode(typed))

    async def request(self, _method, path, **_):
        kinds = self.world.graph.kinds.values() if path == "/apis" else ()
        return {"kind": "APIGroupDiscoveryList", "items": [_discovered(kind) for kind in kinds]}

    async def get(self, kind, namespace, name, **_):
        ref = Ref(kind.kind, namespace, name)
        return self.body(ref) if ref in self.world.bodies else None

    find = get

    async def list_all(self, kind, namespace="", labels="", **_):
        if kind.kind in self.unlistable:
            raise ApiError(403, "forbidden")
        wanted = [term.partition("=") for term in labels.split(",") if term]
        return [
            self.body(ref)
            for ref, body in self.world.bodies.items()
            if ref.kind == kind.kind
            and (namespace in ("", ref.namespace) or not kind.namespaced)
            and all(_has_label(body, key, value) for key, _, value in wanted)
        ]

    async def pages(self, kind, namespace="", labels="", metadata_only=False, **_):
        listed = await self.list_all(kind, namespace, labels)
        served = ({"metadata": body["metadata"]} if metadata_only else body for body in listed)
        bodies = [msgspec.Raw(msgspec.json.encode(body)) for body in served]
        yield Page({"resourceVersion": self.world.next_version()}, bodies)

    async def create(self, kind, body):
        if "AccessReview" in kind.kind:
            return {"status": {"allowed": self.may_delete_itself if "Self" in kind.kind else self.may_delete}}
        metadata = body["metadata"]
        ref = Ref(kind.kind, metadata["namespace"], metadata["name"])
        if ref in self.world.bodies:
            raise ApiError(409, "exists")
        return self.body(self.world.add(kind.kind, ref.path, labels=metadata["labels"], data=body["data"]))

    async def replace(self, kind, body):
        ref = Ref(kind.kind, body["metadata"]["namespace"], body["metadata"]["name"])
        if ref not in self.world.bodies:
            raise ApiError(404, "not found")
        if self.world.metadata(ref)["resourceVersion"] != body["metadata"]["resourceVersion"]:
            raise ApiError(409, "conflict")
        self.world.bodies[ref]["data"] = body["data"]
        return self.body(self.world.sync(ref))

    async def delete(
        self, kind, namespace, name, *, uid, version=None, propagation="Background", dry_run=False
    ):
        ref = Ref(kind.kind, namespace, name)
        if dry_run and not self.may_delete_itself:
            raise ApiError(403, "forbidden")
        if dry_run:
            return ref in self.world.bodies
        metadata = self.world.bodies.get(ref, {}).get("metadata", {})
        if (metadata.get("uid"), metadata.get("resourceVersion")) != (uid, str(version)):
            return False
        if namespace != "pruneguard-system":
            self.before_delete(ref, propagation)
        self.remove(ref)
        return True

    def remove(self, ref):
        inside = [one for one in self.world.bodies if namespace_ref(one.namespace) == ref]
        self.world.remove(ref, *inside)


def _has_label(body, key, value):
    labels = body["metadata"]["labels"]
    if key.endswith("!"):
        return labels.get(key[:-1]) != value
    return key in labels and value in ("", labels[key])


def _discovered(kind):
    resource = {
        "resource": kind.plural,
        "responseKind": {"kind": kind.kind.partition(".")[0]},
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "verbs": ["list", "watch", "delete"],
    }
    return {"metadata": {"name": kind.group}, "versions": [{"version": "v1", "resources": [resource]}]}


class Rig:
    """A server without its network, and one release for it to guard.

    The release has an operator in a Namespace of its own, one resource with that operator's finalizer, and
    one hook. Call `restart` first.
    """

    def __init__(self):
        self.world = World(PROFILE)
        for kind in _NAMESPACED:
            self.world.graph.kinds[kind] = ApiKind(kind, "v1", f"{kind.partition('.')[0].lower()}s", True)
        self.api = PlainApi(self.world)
        self.now, self.events, self.deleted = NOW, [], {}
        self.api.before_delete = self.deleted.__setitem__
        self.record, self._revisions = None, 0
        self.world.add(REGISTRATION.kind, REGISTRATION.name)
        self.world.namespace(HOME.name)
        self.install()

    async def restart(self, **settings):
        """Start a new server, which knows only what is stored in the world."""
        cache = Cache(self.api, self.world.catalog)
        store = Store(self.api, "pruneguard-system", cache.graph.records, cache.changed)
        events = SimpleNamespace(emit=lambda *event, **_: self.events.append(event))
        self.context = Context(Settings(**settings), self.api, cache, store, events, lambda: self.now)
        self._loops = PostponedDeletes(self.context), Sweeps(self.context)
        self._delivered = None
        await self.catch_up()
        return self

    async def catch_up(self):
        """Deliver what the watches would have. That lists every kind, so it is skipped if nothing is new."""
        state = self.world.changes, frozenset(self.api.unlistable)
        if state != self._delivered:
            self._delivered = state
            await self.context.cache.load()
            await self.context.store.refresh()

    async def read_release(self):
        await load_release_contents(self.context.cache, RELEASE)

    async def lead(self):
        """One pass of each of the leader's loops."""
        for loop in self._loops:
            await loop.run_once()
        await tidy_records(self.context, set())

    async def settle(self):
        """Let the leader work until it has had time to finish."""
        for _ in range(4):
            await self.catch_up()
            await self.lead()

    def exists(self, ref):
        return ref in self.world.bodies

    def uid(self, ref):
        return self.world.metadata(ref)["uid"]

    def records(self, of_type):
        """The stored records of a type, by the object that each is about."""
        bodies = (body for ref, body in self.world.bodies.items() if ref.kind == refs.CONFIG_MAP)
        stored = (json.loads(body["data"]["record"]) for body in bodies if "data" in body)
        return {Ref(*one["target"]): one for one in stored if one["type"] == of_type}

    def install(self, without=()):
        """Install as Helm 3 does, which leaves an object untouched if it exists already."""
        world, before = self.world, dict(self.world.bodies)
        world.namespace(OPS.name, None)
        world.operator(OPERATOR.path)
        world.add(WIDGET, RESOURCE.path, finalizers=[FINALIZER])
        self.members = [ref for ref in MEMBERS if ref not in without]
        for ref in MEMBERS:
            if ref in before:
                world.bodies[ref] = before[ref]
            elif ref in without:
                world.remove(ref)
        marks = {"helm.sh/hook": "pre-install", "pruneguard.io/release": RELEASE.path}
        world.add(HOOK.kind, HOOK.path, annotations=marks)
        self._revisions += 1
        world.release(
            RELEASE.path, *(ref for ref in self.members if ref not in before), revision=self._revisions
        )
        self.record = Ref(refs.SECRET, HOME.name, f"sh.helm.release.v1.app.v{self._revisions}")
        manifests = [self.api.body(ref) for ref in (*self.members, HOOK)]
        data = {"release": pack(release_json(manifests, RELEASE.name, HOME.name))}
        world.bodies[self.record] |= {"type": "helm.sh/release.v1", "data": data}

    async def uninstall(self, propagation="Background"):
        """Uninstall as Helm does. Returns the code of each delete: 200, 403, or 404 if it is deferred."""
        old = self.api.body(self.record)
        self.world.mark(self.record, "labels", {"status": "uninstalling"})
        await self.review("hooks", review_of("UPDATE", old=old, new=self.api.body(self.record)))
        codes = {}
        for ref in filter(self.exists, self.members):
            await self.catch_up()
            options = {"propagationPolicy": propagation}
            answer = await self.review("delete", review_of("DELETE", old=self.api.body(ref), options=options))
            codes[ref] = answer.code if answer.refusal else 200
            if not answer.refusal:
                self.world.start_deleting(ref) if ref == RESOURCE else self.api.remove(ref)
        if 403 not in codes.values():
            self.world.remove(*(ref for ref in self.world.bodies if ref.name.startswith("sh.helm.")))
            self.record = None
        return codes

    async def review(self, route, review, *, from_api_server=True, flush=True):
        request = decode_review(json.dumps(review).encode())
        request.from_api_server = from_api_server
        answer = await Router(self.context).review(route, request)
        if flush:
            await self.context.store.flush()
        return answer

    def finish_resource(self):
        self.world.remove(RESOURCE)

    def set_mode(self, namespace, mode):
        self.world.metadata(namespace)["labels"] = {MODE: mode} if mode else {}
        self.world.sync(namespace)

    def adopt(self, ref, *, inventory=True):
        """Have a Kustomization take the object. Flux labels it first, and writes the inventory afterwards."""
        name = f"adopter-{self.uid(ref)}"
        self.world.mark(ref, "labels", {f"{FLUX}/name": name, f"{FLUX}/namespace": HOME.name})
        status = {"inventory": {"entries": [inventory_entry(ref)] if inventory else []}}
        self.world.add(KUSTOMIZATION, f"{HOME.name}/{name}", spec={"prune": True}, status=status)
