"""A rig whose objects come from Git, through a kustomize-controller on plain data.

The controller is a generator that pauses between its requests, so a test decides what happens in between. It
never retries by itself, as with `interval: 1h` and the longest backoff. The tests in `tests/e2e/flux` show on
the real programs what it copies.
"""

import copy

from lab.reviews import review_of
from tests.support.worlds.rig import HOME, PlainApi, Rig
from tests.support.worlds.world import DEPLOYMENT, FLUX, KUSTOMIZATION, inventory_entry
from webhook.cluster.errors import ApiError
from webhook.graph import refs
from webhook.graph.refs import ApiKind, Ref, namespace_ref
from webhook.postponed.loop import PostponedDeletes

ROOT = Ref(KUSTOMIZATION, HOME.name, "root")
APP = "App.application.giantswarm.io"
FLUX_FINALIZER = "finalizers.fluxcd.io"
FLUX_ACCOUNT = "system:serviceaccount:flux-system:kustomize-controller"
REQUESTED_AT = "reconcile.fluxcd.io/requestedAt"
# Flux applies in this order, and then all other kinds. It prunes backwards.
_ORDER = (
    *(refs.CRD, refs.NAMESPACE, refs.CLUSTER_ROLE, refs.CLUSTER_ROLE_BINDING, refs.ACCOUNT),
    *(refs.ROLE_BINDING, refs.CONFIG_MAP, refs.SECRET, DEPLOYMENT),
)


def needing(secret):
    """The fields of an App that cannot finish without this Secret."""
    reference = {"name": secret.name, "namespace": secret.namespace}
    return {"finalizers": ["apps.example/uninstall"], "spec": {"kubeConfig": {"secret": reference}}}


def _rank(ref):
    return _ORDER.index(ref.kind) if ref.kind in _ORDER else len(_ORDER), ref


def _merge(body, changes):
    for key, value in changes.items():
        if isinstance(value, dict):
            _merge(body.setdefault(key, {}), value)
        else:
            body[key] = value


class PatchingApi(PlainApi):
    may_patch = True

    async def patch(self, kind, namespace, name, changes, _subresource=""):
        ref = Ref(kind.kind, namespace, name)
        if not self.may_patch:
            raise ApiError(403, "patch is forbidden")
        if ref not in self.world.bodies:
            raise ApiError(404, "not found")
        if changes["metadata"].get("resourceVersion") not in (
            None,
            self.world.metadata(ref)["resourceVersion"],
        ):
            raise ApiError(409, "conflict")
        _merge(self.world.bodies[ref], changes)
        return self.body(self.world.sync(ref))


class FluxRig(Rig):
    """The Kustomization `ROOT` reads the folder of its name, as does each other. Call `restart` first."""

    # Whether a reconciliation goes on if its Kustomization is deleted before it shows. Flux's does.
    # pruneguard waits for it only if it can tell that one is coming, a limit that docs/flux.md names.
    overlooks_deletion = False

    def __init__(self, version):
        super().__init__()
        self.version, self.api = version, PatchingApi(self.world)
        self.manifests = {}  # by ref: the arguments of `World.add`
        self.folders, self.revision = {}, 0
        self.denials = []
        self._runs, self._triggers = {}, {}
        self.world.add(KUSTOMIZATION, ROOT.path, finalizers=[FLUX_FINALIZER], spec={"prune": True})

    def install(self):
        """There is no release."""

    async def restart(self, **settings):
        await super().restart(**settings)
        self._loops = [PostponedDeletes(self.context)]
        return self

    def declare(self, kind, path, **fields):
        """Describe an object that commits can add. Returns its ref."""
        namespace, _, name = path.rpartition("/")
        ref = Ref(kind, namespace, name)
        served = ApiKind(kind, "v1", f"{ref.short_kind.lower()}s", bool(namespace))
        self.world.graph.kinds.setdefault(kind, served)
        self.manifests[ref] = fields
        return ref

    def commit(self, **folders):
        self.folders, self.revision = {name: set(one) for name, one in folders.items()}, self.revision + 1

    def is_deleting(self, ref):
        return self.exists(ref) and "deletionTimestamp" in self.world.metadata(ref)

    def is_live(self, ref):
        return self.exists(ref) and not self.is_deleting(ref)

    def inventory(self, root):
        entries = self.world.bodies[root].get("status", {}).get("inventory", {}).get("entries", [])
        ids = {entry["id"] for entry in entries}
        return {ref for ref in self.manifests if inventory_entry(ref)["id"] in ids}

    def ready(self, root):
        return self.world.bodies[root]["status"]["conditions"][0]["reason"]

    def busy(self):
        """The Kustomizations that Flux is working on, or has a reason to."""
        roots = sorted(ref for ref in self.world.bodies if ref.kind == KUSTOMIZATION)
        return [ref for ref in roots if ref in self._runs or self._triggers.get(ref) != self._trigger(ref)]

    async def advance(self, root):
        """Let Flux send its next request for a Kustomization."""
        if root not in self._runs:
            self._triggers[root] = self._trigger(root)
            self._runs[root] = (self._finalize if self.is_deleting(root) else self._reconcile)(root)
        if await anext(self._runs[root], "ended") == "ended":
            del self._runs[root]

    def fail_run(self, root):
        """The run that is due fails before it has sent anything."""
        self._triggers[root] = self._trigger(root)

    async def run_flux(self):
        while busy := self.busy():
            await self.catch_up()
            await self.advance(busy[0])

    async def run(self, seconds=5):
        """Let Flux and the leader work for that long, with no race between them."""
        for _ in range(seconds):
            await self.run_flux()
            self.now += 1
            await self.catch_up()
            await self.lead()

    async def delete(self, ref, user="admin"):
        """Send a delete. False if it is refused. The API server reviews it again if the object changes."""
        while self.is_live(ref):
            body = self.api.body(ref)
            answer = await self.review("delete", review_of("DELETE", old=body, userInfo={"username": user}))
            if answer.refusal:
                self.denials.append(ref)
                return False
            if body == self.api.body(ref):
                lingers = body["metadata"]["finalizers"] or ref.kind == refs.NAMESPACE
                self.world.start_deleting(ref) if lingers else self.world.remove(ref)
        return True

    def _trigger(self, root):
        metadata = self.world.metadata(root)
        requested = metadata["annotations"].get(REQUESTED_AT)
        spec = copy.deepcopy(self.world.bodies[root]["spec"])
        return metadata["uid"], self.revision, requested, spec, self.is_deleting(root)

    async def _reconcile(self, root):
        if self.world.bodies[root]["spec"].get("suspend"):
            return
        old, wanted, revision = self.inventory(root), self.folders.get(root.name, set()), str(self.revision)
        handled = {"lastHandledReconcileAt": self.world.metadata(root)["annotations"].get(REQUESTED_AT, "")}
        yield
        if self.is_deleting(root) and not self.overlooks_deletion:
            return
        self._report(root, "Unknown", "Progressing", lastAttemptedRevision=revision)
        yield
        if not self._has_rights(root) or not all(self._apply(root, ref) for ref in sorted(wanted, key=_rank)):
            self._report(root, "False", "ReconciliationFailed", **handled)
            return
        refused = set()
        async for _ in self._prune(root, old - wanted, refused):
            yield
        # The conditions are written first. The inventory follows, and only if it differs from what was read.
        self._report(root, *(("False", "PruneFailed") if refused else ("True", "ReconciliationSucceeded")))
        yield
        listed = wanted | (refused if self.version == "1.9" else set())
        entries = [inventory_entry(ref) for ref in sorted(listed)]
        status = handled | ({"inventory": {"entries": entries}} if listed != old else {})
        self.world.bodies[root]["status"] |= status | ({} if refused else {"lastAppliedRevision": revision})
        self.world.sync(root)

    async def _finalize(self, root):
        listed, refused = self.inventory(root), set()
        requested = self.world.metadata(root)["annotations"].get(REQUESTED_AT, "")
        yield
        account = self._account(root)
        if account is None or self.exists(account):  # without its account, Flux orphans the inventory
            async for _ in self._prune(root, listed, refused):
                yield
        if refused:
            self.world.bodies[root]["status"]["lastHandledReconcileAt"] = requested
            self.world.sync(root)
        else:
            self.world.remove(root)

    async def _prune(self, root, stale, refused):
        account = self._account(root)
        user = f"system:serviceaccount:{account.namespace}:{account.name}" if account else FLUX_ACCOUNT
        for ref in sorted(stale, key=_rank, reverse=True):
            yield
            is_own = self.exists(ref) and self.world.metadata(ref)["labels"].get(f"{FLUX}/name") == root.name
            if not self._has_rights(root) or (is_own and not await self.delete(ref, user)):
                refused.add(ref)

    def _apply(self, root, ref):
        labels = {f"{FLUX}/name": root.name, f"{FLUX}/namespace": root.namespace}
        if self.exists(ref):
            if not labels.items() <= self.world.metadata(ref)["labels"].items():
                self.world.mark(ref, "labels", labels)
        elif ref.namespace and not self.is_live(namespace_ref(ref.namespace)):
            return False
        else:
            fields = copy.deepcopy(self.manifests[ref])
            self.world.add(ref.kind, ref.path, **fields | {"labels": fields.get("labels", {}) | labels})
        return True

    def _report(self, root, ready, reason, **fields):
        status = self.world.bodies[root].setdefault("status", {})
        status |= {"conditions": [{"type": "Ready", "status": ready, "reason": reason}], **fields}
        self.world.sync(root)

    def _account(self, root):
        name = self.world.bodies[root]["spec"].get("serviceAccountName")
        return Ref(refs.ACCOUNT, root.namespace, name) if name else None

    def _has_rights(self, root):
        """An account has its rights from the RoleBinding of its name."""
        account = self._account(root)
        return account is None or self.exists(account._replace(kind=refs.ROLE_BINDING))
