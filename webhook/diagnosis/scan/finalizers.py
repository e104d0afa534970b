"""Each finalizer that is in use, with its controller, and a profile that declares the inferred ones."""

import glob
from typing import NamedTuple

from webhook.graph.fields import Json
from webhook.graph.refs import Ref
from webhook.needs.controllers.inference import Sign
from webhook.needs.controllers.lost import may_run_outside
from webhook.needs.finalizers import Certainty
from webhook.needs.index import Needs

PROFILE_NAME = "inferred-controllers"


class Attribution(NamedTuple):
    """A finalizer on some objects of one kind, and the workloads that would remove it from them."""

    kind: str
    finalizer: str
    workloads: tuple[Ref, ...]  # empty if none is known
    certainty: Certainty | None  # None if there is no workload
    is_ambiguous: bool  # only one of the workloads is the controller, and it is not known which
    is_outside: bool  # there is no workload, and a profile says that none is needed
    signs: tuple[Sign, ...]
    objects: list[Ref]


def attributions(needs: Needs) -> list[Attribution]:
    """One entry for each finalizer and controller, the least certain first."""
    view, finalizers = needs.view, needs.edges.finalizers
    found: dict[object, Attribution] = {}
    for key in sorted(finalizers.in_use()):
        for node in view.find(view.graph.finalized.get(key)):
            groups, certainty, signs = controllers = finalizers.controllers(node, key[1])
            if (key, controllers) not in found:
                workloads = tuple(one.ref for one in controllers.workloads)
                found[key, controllers] = Attribution(
                    *key,
                    workloads,
                    certainty if groups else None,
                    is_ambiguous=len(groups) > 1,
                    is_outside=not groups and may_run_outside(view, *key),
                    signs=tuple(sorted(signs)),
                    objects=[],
                )
            found[key, controllers].objects.append(node.ref)
    order = [None, *reversed(Certainty)]
    return sorted(
        found.values(), key=lambda one: (one.is_outside, order.index(one.certainty), not one.is_ambiguous)
    )


def inferred_profile(found: list[Attribution]) -> Json:
    """A profile with a rule for each finalizer whose controller is inferred beyond doubt on every object.

    A rule covers all objects of a kind, so it would also name a controller for those where that is in doubt.
    """
    doubtful = {one[:2] for one in found if one.is_ambiguous or one.certainty is Certainty.GUESSED}
    inferred = {one[:2] for one in found if one.certainty is Certainty.INFERRED} - doubtful
    workloads: dict[tuple[str, str], set[Ref]] = {}
    for one in (one for one in found if one[:2] in inferred):
        workloads.setdefault(one[:2], set()).update(one.workloads)
    kinds: dict[tuple[str, tuple[Ref, ...]], list[str]] = {}
    for (kind, finalizer), refs in sorted(workloads.items()):
        kinds.setdefault((finalizer, tuple(sorted(refs))), []).append(kind)
    rules = [
        {
            "name": f"inferred-{number}-{refs[0].name}",
            "finalizers": [glob.escape(finalizer)],
            "kinds": of_kinds,
            "workload": [{"namespace": ref.namespace, "name": ref.name} for ref in refs],
        }
        for number, ((finalizer, refs), of_kinds) in enumerate(kinds.items(), 1)
    ]
    return {"version": 1, "name": PROFILE_NAME, "controllers": rules}
