"""Seeded pairs of trees for a Flux repository: nested Kustomizations, and a commit that edits them."""

import copy
import random
from dataclasses import dataclass, field

from lab.standins.metadata import manifest, marked

_SPECS = (
    *({},) * 4,
    {"prune": False},
    {"deletionPolicy": "Orphan"},
    {"prune": False, "deletionPolicy": "Delete"},
    {"namePrefix": "p-"},
)
FLUX = "kustomize.toolkit.fluxcd.io"
_MARKS = (
    *(None,) * 6,
    ("annotations", {f"{FLUX}/prune": "disabled"}),
    ("labels", {f"{FLUX}/prune": "Disabled"}),
)
_REMOVALS = ("drop", "drop", "remove", "remove", "unlist")
KINDS = ("v1/ConfigMap", "v1/Secret", "v1/ServiceAccount")


@dataclass
class Folder:
    """A folder, and the Kustomization that applies it."""

    name: str  # of the Kustomization; a rename leaves `path`
    path: str
    spec: dict
    objects: list = field(default_factory=list)
    children: list = field(default_factory=list)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()


class RandomTrees:
    """`before` and `after` are trees for `repo.commit`. `space` is a Namespace that they define."""

    def __init__(self, repo, seed):
        self._repo, self._random, self._count = repo, random.Random(seed), 0
        self.space = f"{repo.namespace}-apps"
        root = Folder("root", "root", {}, [manifest("v1/Namespace", self.space)])
        for _ in range(self._random.randint(3, 5)):
            parent = self._random.choice([one for one in root.walk() if "namePrefix" not in one.spec])
            parent.children.append(self._folder())
        self.before = self._tree(root)
        self._left_behind = []
        # Nothing can be created in a terminating Namespace, and a Kustomization that fails prunes nothing.
        drops_namespace = self._random.random() < 0.2
        choices = _REMOVALS if drops_namespace else (*_REMOVALS, "move", "rename", "add")
        self.edits = [
            self._edit(root, self._random.choice(choices)) for _ in range(self._random.randint(2, 4))
        ]
        if drops_namespace:
            root.objects.clear()
        self.after = self._tree(root, *self._left_behind)

    def _name(self, prefix):
        self._count += 1
        return f"{prefix}{self._count}"

    def _folder(self):
        name, spec = self._name("k"), dict(self._random.choice(_SPECS))
        spec["postBuild"] = {"substitute": {"APP": name}}
        return Folder(name, name, spec, [self._object() for _ in range(self._random.randint(1, 3))])

    def _object(self):
        pick = self._random.choice
        name = self._name("o") + pick(("", "", "-${APP}"))
        obj, mark = (
            manifest(pick(KINDS), name, pick((self._repo.namespace,) * 2 + (self.space,))),
            pick(_MARKS),
        )
        return marked(obj, *mark) if mark else obj

    def _edit(self, root, edit):
        pick = self._random.choice
        pairs = [(parent, child) for parent in root.walk() for child in parent.children]
        if not pairs:
            return "nothing"
        parent, folder = pick(pairs)
        if edit in ("drop", "move") and folder.objects:
            obj = folder.objects.pop(self._random.randrange(len(folder.objects)))
            if edit == "move":
                pick(pairs)[1].objects.append(obj)
        elif edit in ("remove", "unlist"):
            parent.children.remove(folder)
            if edit == "unlist":  # The folder stays, less one object.
                folder.objects[:1] = []
                self._left_behind.append(folder)
        elif edit == "rename":
            folder.name = self._name("renamed")
        elif edit == "add":
            root.children.append(self._folder())
        return f"{edit} {folder.path}"

    def _tree(self, *tops):
        def definition(folder):
            return self._repo.kustomization(folder.name, path=f"./{folder.path}", **folder.spec)

        folders = (folder for top in tops for folder in top.walk())
        return copy.deepcopy({one.path: [*one.objects, *map(definition, one.children)] for one in folders})
