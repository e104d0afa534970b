"""Draws a history from a seed: a first layout, and then everyday changes to it."""

import copy
import random
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from lab.flux.repository import ROOT
from lab.histories.layout import APPS, NEEDS, STORES, Folder, Layout, Part, Release

_CHANGES_IN_A_HISTORY = 3


class Deployer(StrEnum):
    """Whose history it is, by the kind that applies a folder."""

    FLUX = "Kustomization"
    ARGO_CD = "Application"


@dataclass(frozen=True)
class Commit:
    message: str
    layout: Layout


class _Editor:
    """Each public method makes one kind of change to `layout` and describes it, or returns None."""

    def __init__(self, dice: random.Random, earlier: list[Commit], deployer: Deployer) -> None:
        self._dice, self._deployer = dice, deployer
        self._earlier = [commit.layout for commit in earlier]
        self.layout = copy.deepcopy(earlier[-1].layout) if earlier else Layout(dice.random() < 0.5)

    def start(self) -> str:
        layout, dice = self.layout, self._dice
        parts = dice.choice([[Part.DATABASE], [Part.OPERATOR], [Part.OPERATOR, Part.DATABASE]])
        if Part.OPERATOR in parts:
            layout.operator_has_crd = dice.random() < 0.3
            layout.has_manual_widget = dice.random() < 0.6
            parts += [] if layout.has_manual_widget else [Part.WIDGET]
        for part in (Part.TENANT, *parts):
            self._add(part)
        if len(layout.folders) > 1 and dice.random() < 0.5:
            self.depend()
        if self._deployer is Deployer.ARGO_CD and dice.random() < 0.4:
            layout.set_edition = 0
            return "start, with an ApplicationSet"
        return "start"

    def rename_deployer(self) -> str | None:
        if not self.layout.folders:
            return None
        folder = self._dice.choice([*self.layout.folders.values()])
        old, folder.name = folder.name, self._fresh("apps")
        folder.path = self._dice.choice([folder.path, folder.name])
        return f"rename {self._deployer} {old} to {folder.name}"

    def move(self) -> str | None:
        part = self._dice.choice([*self.layout.places])
        old, new = self.layout.places[part], self._folder(part)
        self.layout.places[part] = new
        self._drop_if_empty(old)
        return f"move {part} to another {self._deployer}" if old != new else None

    def depend(self) -> str | None:
        if len(self.layout.folders) < 2:
            return None
        first, second = self._dice.sample([*self.layout.folders], 2)
        self.layout.folders[second].depends_on = first
        return "set dependsOn"

    def adopt(self) -> str | None:
        if not (app := self._any(APPS, in_chart=False)):
            return None
        self.layout.releases[app] = self._release(app)
        return f"turn {app} into a chart"

    def unpack(self) -> str | None:
        if not (app := self._any(APPS, in_chart=True)):
            return None
        del self.layout.releases[app]
        return f"turn {app} into plain manifests"

    def change_release(self) -> str | None:
        if not (app := self._any(APPS, in_chart=True)):
            return None
        release = self.layout.releases[app]
        what, field, value = self._dice.choice(
            [
                ("name", "name", self._fresh("app")),
                ("namespace", "is_beside_app", not release.is_beside_app),
                ("release name", "release_name", self._fresh("release")),
                ("storage namespace", "stores_beside_app", not release.stores_beside_app),
                ("chart name", "chart", self._fresh("chart")),
            ]
        )
        setattr(release, field, value)
        return f"give the HelmRelease of {app} another {what}"

    def break_release(self) -> str | None:
        absent = [store for store in STORES if not self.layout.has(store)]
        if absent and self._dice.random() < 0.7:
            self._add(absent[0])
            app, action = absent[0], "install"
            self.layout.releases[app] = self._release(app)
        elif found := self._any(APPS, in_chart=True):
            app, action = found, "upgrade"
        else:
            return None
        self.layout.releases[app].is_broken = True
        return f"{action} {app} with a broken chart"

    def fix_release(self) -> str:
        for release in self.layout.releases.values():
            release.is_broken = False
        return "fix the chart"

    def force(self) -> str | None:
        if not (store := self._any(STORES, in_chart=False)):
            return None
        self.layout.folders[self.layout.places[store]].force = True
        self._next_edition(store)
        message = f"force another storage class on {store}"
        return f"{message}, {self.depend()}" if len(self.layout.folders) > 1 else message

    def rename_deployment(self) -> str | None:
        self._next_edition(Part.OPERATOR)
        return "rename the operator's Deployment" if self.layout.has(Part.OPERATOR) else None

    def rename_account(self) -> str | None:
        self.layout.account_edition += 1
        return "rename the operator's account and RBAC" if self.layout.has(Part.OPERATOR) else None

    def rename_project(self) -> str:
        self.layout.project_edition += 1
        return "rename the AppProject"

    def rename_template(self) -> str | None:
        if self.layout.set_edition is None:
            return None
        self.layout.set_edition += 1
        return "change the name in the set's template"

    def add_store(self) -> str | None:
        store = next((store for store in STORES if not self.layout.has(store)), None)
        if store:
            self._add(store)
        return store and f"add {store}"

    def remove(self) -> str | None:
        layout = self.layout
        removed = [self._dice.choice([*layout.places])]
        if Part.OPERATOR in removed:
            removed += [part for part in (Part.SYSTEM, Part.CRD) if self._dice.random() < 0.5]
        places = {part: layout.places.pop(part) for part in removed if part in layout.places}
        while orphans := [part for part in layout.places if not layout.has(*NEEDS.get(part, ()))]:
            places |= {part: layout.places.pop(part) for part in orphans}
        for part, folder in places.items():
            layout.releases.pop(part, None)
            self._drop_if_empty(folder)
        return f"remove {', '.join(places)}"

    def delete_widget(self) -> str | None:
        had, self.layout.has_manual_widget = self.layout.has_manual_widget, False
        return "delete the Widget by hand" if had else None

    def revert(self) -> str | None:
        if len(self._earlier) < 2:
            return None
        before, now = copy.deepcopy(self._earlier[-2]), self.layout
        before.has_manual_widget = now.has_manual_widget
        for store in STORES:
            # Only Flux's `force` can take a claim back to its earlier storage class.
            if before.has(store) and before.editions.get(store) != now.editions.get(store):
                if store in before.releases:
                    return None
                before.folders[before.places[store]].force = True
        self.layout = before
        return None if before.is_broken() else "revert"

    def _add(self, part: Part) -> None:
        for needed in NEEDS.get(part, ()):
            if not (self.layout.has(needed) or (needed is Part.CRD and self.layout.operator_has_crd)):
                self._add(needed)
        self.layout.places[part] = self._folder(part)
        if self._deployer is Deployer.FLUX and part in APPS and self._dice.random() < 0.55:
            self.layout.releases[part] = self._release(part)

    def _folder(self, part: Part) -> str:
        """A place for a part. Only Namespaces and the CRD can be in the root."""
        folders = self.layout.folders
        if part not in NEEDS and self._dice.random() < 0.6:
            return ROOT
        if folders and (len(folders) >= 3 or self._dice.random() < 0.5):
            return self._dice.choice([*folders])
        name = self._fresh("apps")
        folders[name] = Folder(name, name)
        return name

    def _drop_if_empty(self, folder: str) -> None:
        folders = self.layout.folders
        if folder in folders and folder not in self.layout.places.values() and self._dice.random() < 0.7:
            del folders[folder]
            for other in folders.values():
                other.depends_on = None if other.depends_on == folder else other.depends_on

    def _release(self, app: Part) -> Release:
        name, chance = app.name.lower(), self._dice.random
        release_name = name if chance() < 0.6 else None
        return Release(name, name, release_name, chance() < 0.3, chance() < 0.5, retries=int(chance() < 0.7))

    def _any(self, parts: tuple[Part, ...], *, in_chart: bool) -> Part | None:
        layout = self.layout
        found = [part for part in parts if layout.has(part) and (part in layout.releases) == in_chart]
        return self._dice.choice(found) if found else None

    def _next_edition(self, part: Part) -> None:
        self.layout.editions[part] = self.layout.editions.get(part, 0) + 1

    def _fresh(self, prefix: str) -> str:
        return f"{prefix}-{self._dice.randrange(1000, 10000)}"


_Change = Callable[[_Editor], str | None]
_OF_FLUX: dict[_Change, int] = {
    _Editor.rename_deployer: 2,
    _Editor.move: 3,
    _Editor.adopt: 4,
    _Editor.unpack: 3,
    _Editor.change_release: 10,
    _Editor.break_release: 2,
    _Editor.force: 4,
    _Editor.rename_deployment: 1,
    _Editor.add_store: 1,
    _Editor.remove: 4,
    _Editor.delete_widget: 3,
    _Editor.revert: 4,
}
# To Argo CD a chart is only manifests, and its `Force` would replace a claim in every sync.
_OF_ARGO_CD: dict[_Change, int] = {
    _Editor.rename_deployer: 4,
    _Editor.move: 5,
    _Editor.rename_template: 4,
    _Editor.rename_project: 2,
    _Editor.rename_deployment: 2,
    _Editor.rename_account: 2,
    _Editor.add_store: 1,
    _Editor.remove: 5,
    _Editor.delete_widget: 3,
    _Editor.revert: 4,
}


def history(seed: int, deployer: Deployer = Deployer.FLUX) -> list[Commit]:
    """Four commits. Each could be installed afresh, but for one with a broken chart, which the next fixes."""
    dice, commits = random.Random(seed), list[Commit]()
    weights = _OF_FLUX if deployer is Deployer.FLUX else _OF_ARGO_CD
    while len(commits) <= _CHANGES_IN_A_HISTORY:
        editor = _Editor(dice, commits, deployer)
        if not commits:
            message: str | None = editor.start()
        elif editor.layout.is_broken():
            message = editor.fix_release()
        else:
            [change] = dice.choices([*weights], [*weights.values()])
            message = change(editor)
        layout, is_last = editor.layout, len(commits) == _CHANGES_IN_A_HISTORY
        is_new = not commits or layout != commits[-1].layout
        # The last commit may empty the repository, but must leave no chart broken.
        can_go_on = not layout.is_broken() if is_last else bool(layout.places)
        if message and is_new and can_go_on and layout.is_consistent():
            commits.append(Commit(message, layout))
    return commits


def describe(commits: list[Commit]) -> str:
    """Each commit's message, and then what each of its folders has."""
    lines = []
    for number, commit in enumerate(commits):
        layout = commit.layout
        notes = ["protected"] * layout.is_protected + ["a Widget made by hand"] * layout.has_manual_widget
        lines.append(f"{number}. {commit.message}" + "".join(f"; {note}" for note in notes if not number))
        for key, folder in {ROOT: Folder(ROOT, ROOT), **layout.folders}.items():
            settings = ", force" if folder.force else ""
            settings += f", after {layout.folders[folder.depends_on].name}" if folder.depends_on else ""
            parts = (_describe(layout, part) for part, place in layout.places.items() if place == key)
            lines.append(f"     {folder.name}{settings}: {', '.join(parts)}")
    return "\n".join(lines)


def _describe(layout: Layout, part: Part) -> str:
    name = f"{part} with the CRD" if part is Part.OPERATOR and layout.operator_has_crd else part
    if not (release := layout.releases.get(part)):
        return name
    settings = (
        field if value is True else f"{field}={value}" for field, value in vars(release).items() if value
    )
    return f"{name} (HelmRelease {' '.join(settings)})"
