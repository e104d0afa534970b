"""Plays one history in a repository of its own, and reads how it stands."""

import abc
import contextlib
import time
from typing import Generic, TypeVar

from lab.api import ApiError, Object, UnknownKind, address
from lab.argocd.repository import Repository as ArgoCdRepository
from lab.flux.repository import Repository as FluxRepository
from lab.histories.changes import Commit
from lab.histories.faults import object_faults
from lab.histories.layout import Layout, Part
from lab.histories.manifests import CLAIM, WIDGET, Manifests, Rendered
from lab.histories.referee import End, Fault, Flaw, Refusal
from lab.lab import Lab
from lab.scenarios.objects import force_delete
from lab.scenarios.operators.applied_operator import set_mode
from lab.standins.metadata import condition, is_deleting
from lab.wait import wait_for

# A run that differs from Git is taken to stay so once nothing has changed for this many seconds.
_PATIENCE = 7
# Kubernetes begins to empty a Namespace only after 5 s, and helm-controller may rest 10 s on an uninstall.
_LONG_PATIENCE = 18
_LONGEST_WAIT = 40
_PAUSE = 2


_Repository = TypeVar("_Repository", bound=FluxRepository | ArgoCdRepository)


class Run(abc.ABC, Generic[_Repository]):
    """All that does not depend on who deploys."""

    # The kinds that apply manifests.
    _DEPLOYERS: tuple[str, ...]

    def __init__(self, lab: Lab, repo: _Repository, commits: list[Commit], *, guarded: bool) -> None:
        self._lab, self.commits = lab, commits
        self.repo: _Repository = repo
        if guarded:
            set_mode(lab, self.repo.namespace, "enforce")
        self._manifests = Manifests(self.repo.namespace, guarded=guarded)
        self._widget = self._name(self._manifests.widget)
        self._layout, self._rendered = commits[0].layout, Rendered()
        # By name: all that any commit has had, what should exist now, and what did at the last look.
        self._known: dict[str, Object] = {}
        self._wanted: dict[str, Object] = {}
        self._live: dict[str, Object] = {}
        # The claims and the Widget that should keep their UID, as they were first seen.
        self._originals: dict[str, Object] = {}
        # The faults after each commit.
        self.trace: list[frozenset[Fault]] = []
        self.needed_interval = False

    def play(self) -> None:
        """Push each commit once the one before has come to rest. In the end, let one interval pass."""
        for commit in self.commits:
            self._push(commit.layout)
            if commit is self.commits[0] and commit.layout.has_manual_widget:
                self._create_widget()
            self.trace.append(self._rest())
            self._remember_originals()
        if any(flaw is not Flaw.LEFT for _, flaw in self.trace[-1]):
            for deployer in self._deployers():
                with contextlib.suppress(ApiError):
                    self._ask_again(deployer)
            self.needed_interval = not self._rest()

    def end(self, status: Object) -> End:
        """How the run stands now. `status` is the JSON output of `pruneguard status`."""
        faults = self._look()
        lost = (name for name, first in self._originals.items() if not _is_same(first, self._live.get(name)))
        given_up = (name for name, first in self._originals.items() if not self._is_declared(first))
        return End(faults, frozenset(lost), frozenset(given_up), frozenset(self._refusals(status)))

    @abc.abstractmethod
    def messages(self) -> list[str]:
        """What each deployer that is not ready says."""

    @abc.abstractmethod
    def _render(self, layout: Layout) -> Rendered: ...

    @abc.abstractmethod
    def _ask_again(self, deployer: Object) -> None:
        """Make it do now what it would do after its interval."""

    @abc.abstractmethod
    def _is_at_work(self, deployer: Object) -> bool: ...

    @abc.abstractmethod
    def _deployer_faults(self) -> list[Fault]:
        """What the last look has found wrong with the deployers' own records."""

    def pause(self) -> None:
        """Keep its deployers from retrying anything."""
        self.repo.__exit__()

    def close(self) -> None:
        """Remove what would keep a controller or pruneguard busy. Idle Namespaces are cheaper to leave."""
        self.pause()
        for name in (self.repo.namespace, *self._manifests.namespaces.values()):
            with contextlib.suppress(ApiError):
                set_mode(self._lab, name, None)
        self._look()
        for name, obj in sorted(self._live.items(), key=lambda item: item[1]["kind"] != WIDGET):
            if name not in self._wanted or obj["kind"] in (WIDGET, "Deployment", "CustomResourceDefinition"):
                force_delete(self._lab, obj)

    def _push(self, layout: Layout) -> None:
        before, self._layout, tree = self._layout, layout, self._rendered.tree
        self._rendered = self._render(layout)
        had_widget = self._widget in self._wanted
        self._wanted = {self._name(obj): obj for obj in (self.repo.root, *self._rendered.objects)}
        if layout.has_manual_widget and had_widget and layout.has(Part.TENANT, Part.CRD):
            self._wanted[self._widget] = self._manifests.widget
        self._known |= self._wanted
        for name, first in list(self._originals.items()):
            if not (self._is_declared(first) or (layout.is_protected and first["kind"] == CLAIM)):
                del self._originals[name]
        if before.has_manual_widget and not layout.has_manual_widget:
            self._lab.api.delete(*address(self._manifests.widget))
        if self._rendered.tree != tree:
            self.repo.commit(self._rendered.tree, wait=False)

    def _create_widget(self) -> None:
        wait_for(lambda: not self._rest(), "the first commit to be installed", timeout=300)
        self._lab.api.create(self._manifests.widget)
        self._known[self._widget] = self._wanted[self._widget] = self._manifests.widget

    def _remember_originals(self) -> None:
        # Remediation may delete what a failed install has made.
        if self._layout.is_broken():
            return
        for name in self._wanted.keys() - {fault.name for fault in self.trace[-1]}:
            if self._live[name]["kind"] in (CLAIM, WIDGET):
                self._originals.setdefault(name, self._live[name])

    def _is_declared(self, first: Object) -> bool:
        """Whether Git has the object, in a form that needs no replacement."""
        wanted = self._wanted.get(self._name(first))
        if wanted is None or first["kind"] != CLAIM:
            return wanted is not None
        return bool(wanted["spec"]["storageClassName"] == first["spec"]["storageClassName"])

    def _rest(self) -> frozenset[Fault]:
        """Wait until the run is as Git says, or has stopped changing, and return its faults."""
        start = changed = time.monotonic()
        seen: object = None
        while time.monotonic() < min(changed + self._patience(), start + _LONGEST_WAIT):
            time.sleep(_PAUSE)
            deployers = self._deployers()
            if any(map(self._is_at_work, deployers)):
                changed = time.monotonic()
                continue
            faults = self._look()
            if not faults or (
                self._layout.is_broken() and any(condition(obj, "Stalled") for obj in deployers)
            ):
                return faults
            state = faults, [(obj["metadata"]["uid"], is_deleting(obj)) for obj in self._live.values()]
            if state != seen:
                seen, changed = state, time.monotonic()
        return self._look()

    def _patience(self) -> float:
        if not self.trace:
            # The first commit only installs, and may be slow but cannot fail.
            return _LONGEST_WAIT
        for obj in self._live.values():
            is_emptying = obj["kind"] == "Namespace" and is_deleting(obj)
            if is_emptying or condition(obj, "Ready").get("reason", "").startswith("Uninstall"):
                return _LONG_PATIENCE
        return _PATIENCE

    def _deployers(self) -> list[Object]:
        return self._read([obj for obj in self._known.values() if address(obj)[0] in self._DEPLOYERS])

    def _read(self, manifests: list[Object]) -> list[Object]:
        found = []
        for manifest in manifests:
            with contextlib.suppress(UnknownKind):
                found.append(self._lab.api.get(*address(manifest)))
        return [obj for obj in found if obj]

    def _look(self) -> frozenset[Fault]:
        self._live = {self._name(obj): obj for obj in self._read([*self._known.values()])}
        faults = {*object_faults(self._wanted, self._live), *self._deployer_faults()}
        if self._layout.has_manual_widget and self._widget not in self._wanted:
            # Nobody has asked for it to go: it does so only if its CRD or its Namespace does.
            faults.discard(Fault(self._widget, Flaw.LEFT))
        if not self._layout.has(Part.OPERATOR):
            faults.discard(Fault(self._widget, Flaw.NOT_READY))
        return frozenset(faults)

    def _refusals(self, status: Object) -> list[Refusal]:
        postponed = [
            (one["object"], [one["object"], *one["waitFor"]] if one["state"] == "waiting" else [])
            for one in (*status["pending"], *status["deferred"])
        ]
        awaiting = [
            (one["root"], [loss["object"] for loss in one["loses"]]) for one in status["awaitingConfirmation"]
        ]
        causes: dict[str, set[str]] = {}
        for target, refs in (*postponed, *awaiting):
            if self.repo.namespace in target["namespace"] + target["name"]:
                name, *others = (self._label(r["kind"], r["namespace"], r["name"]) for r in (target, *refs))
                causes.setdefault(name, set()).update(others)
        return [Refusal(name, frozenset(others)) for name, others in causes.items()]

    def _name(self, obj: Object) -> str:
        return self._label(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"])

    def _label(self, kind: str, namespace: str | None, name: str) -> str:
        """An object's name, which is the same in both runs of a history."""
        return "/".join(filter(None, (kind, namespace, name))).replace(self.repo.namespace, "fleet")


def _is_same(first: Object, live: Object | None) -> bool:
    return bool(live and live["metadata"]["uid"] == first["metadata"]["uid"] and not is_deleting(live))
