"""Random clusters, and Kubernetes' deletion rules written again without the product's cascade code."""

from tests.support.worlds.world import CLUSTER, FLUX, KUSTOMIZATION, MACHINE, WIDGET, World, inventory_entry
from webhook.graph.names import ORDERED, TEARDOWN
from webhook.graph.refs import NAMESPACE, SECRET, namespace_ref

PROFILE = """
version: 1
name: widgets
needs:
  - kind: Widget.example.com
    each: spec.needs
    provider: {kind: "{item.kind}", name: "{item.name}", namespace: "{item.namespace}"}
    reason: it needs
"""
FOREGROUND = "foregroundDeletion"


class Simulation:
    """A random cluster whose controllers carry out deletes, each of which `judge` has to admit.

    Finalizers always finish here, even without their providers. So if a deletion sticks, pruneguard has
    caused that.
    """

    def __init__(self, random, *, cycles=True):
        self.random, self.world = random, World(PROFILE)
        self.owners, self.needs, self.inventories = {}, {}, {}
        self.refusals = 0
        namespaces = [self.world.namespace(f"n{number}") for number in range(random.randint(1, 3))]
        objects = []
        for number in range(random.randint(2, 12)):
            objects.append(self._add(f"{random.choice(namespaces).name}/o{number}", objects))
        for position, ref in enumerate(objects):
            if ref.kind == WIDGET:
                self._give_needs(ref, objects if cycles else objects[:position])
        candidates = objects + namespaces
        random.shuffle(candidates)
        for position, ref in enumerate(objects):
            if ref.kind == KUSTOMIZATION:
                later = [one for one in candidates if cycles or one not in objects[: position + 1]]
                self._give_inventory(ref, later[: random.randint(0, 6)], candidates)

    def _add(self, path, earlier):
        world, random = self.world, self.random
        kind = random.choice([WIDGET, WIDGET, WIDGET, SECRET, SECRET, KUSTOMIZATION, KUSTOMIZATION, CLUSTER])
        neighbours = [ref for ref in earlier if ref.namespace == path.partition("/")[0]]
        owners = random.sample(neighbours, min(len(neighbours), random.choice([0, 0, 0, 1, 1, 2])))
        before = set(world.bodies)
        ref = (
            world.cluster(path, random.randint(0, 2))
            if kind == CLUSTER
            else world.add(kind, path, owners=owners)
        )
        uids = {body["metadata"]["uid"]: one for one, body in world.bodies.items()}
        for new in set(world.bodies) - before:
            self.owners[new] = [uids[owner["uid"]] for owner in world.metadata(new)["ownerReferences"]]
        return ref

    def _give_needs(self, ref, choices):
        choices = [one for one in choices if one != ref]
        self.needs[ref] = self.random.sample(choices, min(len(choices), self.random.randint(0, 3)))
        self.world.bodies[ref]["spec"] = {"needs": [one._asdict() for one in self.needs[ref]]}
        self.world.sync(ref)

    def _give_inventory(self, ref, members, candidates):
        self.inventories[ref] = members
        for member in members:
            candidates.remove(member)
            self.world.mark(member, "labels", {f"{FLUX}/name": ref.name, f"{FLUX}/namespace": ref.namespace})
        entries = [inventory_entry(member) for member in members]
        self.world.bodies[ref] |= {"spec": {"prune": True}, "status": {"inventory": {"entries": entries}}}
        self.world.mark(ref, "annotations", {TEARDOWN: ORDERED} if self.random.random() < 0.5 else {})

    @property
    def objects(self):
        return sorted(self.world.bodies)

    def is_deleting(self, ref):
        return "deletionTimestamp" in self.world.metadata(ref)

    def delete(self, ref, *, foreground=False):
        """Send a delete. True if it was admitted, and changed anything."""
        if ref not in self.world.bodies or self.is_deleting(ref):
            return False
        if self.world.judge(ref).refuses:
            self.refusals += 1
            return False
        self.world.start_deleting(ref, *([FOREGROUND] if foreground else []))
        return True

    def settle(self):
        """Let the controllers work, in a random order, until none of them can."""
        while True:
            pending = self.objects
            self.random.shuffle(pending)
            changes = [self._reconcile(ref) for ref in pending if ref in self.world.bodies]
            if not any(changes):
                return

    def _reconcile(self, ref):
        bodies = self.world.bodies
        if not self.is_deleting(ref):
            return self._collect_garbage(ref)
        foreground = FOREGROUND in self.world.metadata(ref)["finalizers"]
        waits = [one for one in self.objects if foreground and self._loses_owner(one, ref)]
        if ref.kind == NAMESPACE:
            changed = self._empty(ref)
            waits += [one for one in bodies if one.namespace == ref.name]
        elif ref.kind == CLUSTER:
            machines = [one for one in self.objects if one.kind == MACHINE and ref in self.owners[one]]
            changed = sum(map(self.delete, machines))
            waits += machines
        else:
            members = self.inventories.get(ref, [])
            changed = sum(map(self.delete, members))
            waits += [one for one in members if one in bodies and not self.is_deleting(one)]
        if not waits:
            self.world.remove(ref)
        return changed or not waits

    def _loses_owner(self, ref, owner):
        """Whether the garbage collector deletes `ref` with `owner`. It does not if another owner stays."""
        owners = [one for one in self.owners.get(ref, ()) if one in self.world.bodies]
        return owner in owners and all(self._is_waiting_owner(one) for one in owners)

    def _is_waiting_owner(self, ref):
        return FOREGROUND in self.world.metadata(ref)["finalizers"]

    def _collect_garbage(self, ref):
        owners = self.owners.get(ref, ())
        left = [owner for owner in owners if owner in self.world.bodies]
        return (
            bool(owners)
            and all(map(self._is_waiting_owner, left))
            and self.delete(ref, foreground=bool(left))
        )

    def _empty(self, namespace):
        """Empty a Namespace as its controller does, kind by kind. One denial stops the rest of that kind."""
        changed, stopped = False, set()
        for ref in self.objects:
            if (
                namespace_ref(ref.namespace) == namespace
                and ref.kind not in stopped
                and not self.is_deleting(ref)
            ):
                if self.delete(ref):
                    changed = True
                else:
                    stopped.add(ref.kind)
        return changed

    def describe(self):
        return [
            (str(ref), self.is_deleting(ref) and self.world.metadata(ref)["finalizers"], self._links(ref))
            for ref in self.objects
        ]

    def _links(self, ref):
        links = {"owners": self.owners, "needs": self.needs, "prunes": self.inventories}
        return {name: [one.name for one in table[ref]] for name, table in links.items() if table.get(ref)}
