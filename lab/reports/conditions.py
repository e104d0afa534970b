"""What some rebuilds wait for: a clean-up that the outside world has to allow, and the garbage collector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lab.api import Api, Object, address
from lab.lab import unique
from lab.reports.operators import CLEAN_UP_SECONDS, Operator
from lab.reports.stage import Stage, resource
from lab.standins.metadata import is_deleting, manifest
from lab.wait import wait_for


@dataclass(kw_only=True)
class _Conditional(Operator):
    can_finish: Callable[[], bool]

    def _reconcile(self, api: Api, obj: Object) -> float | None:
        if is_deleting(obj) and not self.can_finish():
            return CLEAN_UP_SECONDS
        return super()._reconcile(api, obj)


def operator_with_condition(
    stage: Stage,
    definition: Object,
    namespace: str,
    can_finish: Callable[[], bool],
    finalizers: Sequence[str] = (),
) -> list[Object]:
    """The manifests of an operator whose clean-up fails for as long as `can_finish` says so."""
    kind, plural = address(resource(definition, "any"))[0], definition["spec"]["names"]["plural"]
    finalizers = finalizers or [f"{definition['spec']['group']}/finalizer"]
    stage.operators.append(_Conditional(kind, plural, finalizers, can_finish=can_finish))
    return stage.operators[-1].manifests(stage.lab, f"{stage.name}-{plural}", namespace)


def wait_until_collected(stage: Stage, example: Object) -> None:
    """Wait until the garbage collector knows the kind of this object. It looks for new ones every 30 s."""
    api, (kind, _, namespace) = stage.lab.api, address(example)
    # Only the collector ends a deletion in the foreground.
    probe = api.create(manifest(kind, unique("probe"), namespace, spec=example["spec"]))
    api.delete(*address(probe), propagation="Foreground")

    def is_collected() -> bool:
        found = api.get(*address(probe))
        return not found or "foregroundDeletion" not in found["metadata"]["finalizers"]

    wait_for(is_collected, f"the garbage collector to know {kind}", 120)
    wait_for(lambda: not api.get(*address(probe)), f"{address(probe)} to go")
    for operator in stage.operators:
        operator.made.pop(probe["metadata"]["uid"], None)
