"""Prunes inventory entries as Flux does: backwards, without waiting in between, and on after a refusal."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from lab.api import ApiError, Object
from lab.flux.objects import owner_labels
from lab.standins.kustomize.entries import Entry, is_marked
from lab.standins.kustomize.target import Target


@dataclass
class Pruned:
    # "deleted" or "skipped". An object that had gone already counts as deleted.
    actions: dict[Entry, str] = field(default_factory=dict)
    errors: dict[Entry, str] = field(default_factory=dict)

    @property
    def error(self) -> str:
        return "delete failed, errors: " + "".join(f"{entry} {why};" for entry, why in self.errors.items())


def prune(target: Target, kustomization: Object, entries: Iterable[Entry]) -> Pruned:
    pruned = Pruned()
    for entry in sorted(entries, key=lambda one: one.rank, reverse=True):
        step = "query"
        try:
            live = target.get(entry)
            if live and not _may_prune(kustomization, live):
                pruned.actions[entry] = "skipped"
                continue
            step = "delete"
            if live:
                target.delete(entry)
            pruned.actions[entry] = "deleted"
        except ApiError as error:
            pruned.errors[entry] = f"{step} failed: {error.message}"
    return pruned


def _may_prune(kustomization: Object, live: Object) -> bool:
    is_owned = owner_labels(kustomization).items() <= live["metadata"].get("labels", {}).items()
    return is_owned and not is_marked(live, prune="disabled", reconcile="disabled", ssa="ignore")
