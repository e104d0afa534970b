"""What a diagnosis uses beyond the graph: the fields of live objects that nodes leave out."""

from dataclasses import dataclass, field

from webhook.formatting.commands import kubectl, merge_patch
from webhook.graph.fields import Json, dig, items, mapping, text
from webhook.graph.refs import Ref
from webhook.needs.view import View
from webhook.profiles.schema import AnnotationState

MAX_MESSAGE = 400


@dataclass
class Symptoms:
    """Filled by `why` from a few live reads, so that the diagnosis itself does no I/O."""

    webhook_registered: bool = False  # pruneguard's own
    reported: dict[Ref, list[str]] = field(default_factory=dict)  # conditions that tell of trouble
    managers: dict[tuple[str, str], str] = field(default_factory=dict)  # who wrote a kind's finalizer
    unpause: dict[Ref, tuple[str, ...]] = field(default_factory=dict)  # the commands that unpause each object
    # For each Helm release, the workloads that its release record lists and that have gone.
    lost_workloads: dict[Ref, list[Ref]] = field(default_factory=dict)

    def read_stuck(self, view: View, ref: Ref, body: Json) -> None:
        """Note a stuck object's troubled conditions, who added its finalizers, and how to unpause it."""
        conditions = items(body, "status", "conditions")
        if messages := [text(one, "message")[:MAX_MESSAGE] for one in conditions if _is_trouble(one)]:
            self.reported[ref] = messages
        for entry in items(body, "metadata", "managedFields"):
            for key in mapping(entry, "fieldsV1", "f:metadata", "f:finalizers"):
                self.managers.setdefault((ref.kind, key[3:-1]), text(entry, "manager"))  # `v:"<name>"`
        self.unpause[ref] = tuple(_unpausing(view, ref, body))


def _is_trouble(condition: Json) -> bool:
    name, status = text(condition, "type"), text(condition, "status")
    if not text(condition, "message"):
        return False
    if name == "Ready":
        return status == "False"
    return status != "False" and name.endswith(("Deleting", "Failure", "Remaining", "Error", "Stalled"))


def _unpausing(view: View, ref: Ref, body: Json) -> list[str]:
    """A command for each way in which the object is paused: an annotation, a label or a field."""
    commands = []
    for state in (one for each in view.catalog.profiles for one in each.states if one.state == "paused"):
        if isinstance(state, AnnotationState):
            for verb in ("annotate", "label"):
                marks = mapping(body, "metadata", "labels" if verb == "label" else "annotations")
                if state.annotation in marks:
                    commands.append(kubectl(view.graph, verb, ref, f"{state.annotation}-"))
        elif ref.kind in state.kind and state.applies(body):
            for path in (path for path in state.paths() if dig(body, *path) is True):
                patch: object = False
                for step in reversed(path):
                    patch = {step: patch}
                commands.append(merge_patch(view.graph, ref, patch))
    return commands
