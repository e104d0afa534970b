"""Hardens the hooks in a Helm release record: their weights and delete policies.

Helm reads those two from the release record, so changing them on a live object would have no effect.
"""

from collections.abc import Callable
from dataclasses import replace

from webhook.deployers.helm.chart import (
    BEFORE_CREATION,
    POST_DELETE,
    PRE_DELETE,
    WEIGHT,
    Chart,
    Hook,
    annotations_of,
)
from webhook.graph import refs
from webhook.hooks.harden import wants_before_creation
from webhook.hooks.options import HardeningOptions
from webhook.hooks.preflight.timing import Presence, later_hooks, needs_at, presence

# A hook with a larger weight is left alone, so that a new weight one beyond it still fits into an int32.
_MAX_WEIGHT = 2**31 - 2


def harden_release_hooks(
    hooks: list[Hook], options: HardeningOptions, runs_as: Callable[[str], bool]
) -> list[Hook]:
    """Put delete hooks after the hooks that they need, and add `before-hook-creation` where it is missing.

    Returns the hooks in the same order, with a new `Hook` for each one that changes. `runs_as` says whether a
    workload of the release uses an account. Such an account gets no new policy, because deleting it would
    invalidate the workload's tokens.
    """
    changeable = {hook.position for hook in hooks if options.overridden_by(hook.body).enabled}
    chart = Chart(hooks, {}, {})
    for event in (PRE_DELETE, POST_DELETE):
        for index in (index for index, hook in enumerate(hooks) if hook.runs and event in hook.events):
            if weights := _new_weights(chart, chart.hooks[index], event, changeable):
                moved = [replace(one, weight=weights[one]) if one in weights else one for one in chart.hooks]
                chart = Chart(moved, {}, {})
    return [
        replace(hook, policies=(*hook.policies, BEFORE_CREATION))
        if hook.position in changeable
        and wants_before_creation(hook)
        and not (hook.ref.kind == refs.ACCOUNT and runs_as(hook.ref.name))
        else hook
        for hook in chart.hooks
    ]


def _new_weights(chart: Chart, hook: Hook, event: str, changeable: set[int]) -> dict[Hook, int]:
    """New weights that make `hook` run after the hooks that it needs.

    Empty if the order is right already, or if only changing a weight that the chart sets could correct it.
    `changeable` has the positions of the hooks for which hardening is enabled.
    """
    needs = [
        ref
        for ref in needs_at(chart, hook, event)
        if presence(chart, hook, event, ref) is Presence.LATER_HOOK
    ]
    late = [one for ref in needs for one in later_hooks(chart, hook, event, ref)]
    if not late or any(abs(one.weight) > _MAX_WEIGHT for one in (hook, *late)):
        return {}

    def movable(one: Hook) -> bool:
        return one.position in changeable and WEIGHT not in annotations_of(one.body)

    # First choice: lower all that the hook needs to one weight. Moving them together keeps a role before its
    # binding, and a Namespace before its contents.
    below = hook.weight - 1
    providers = [one for ref in chart.needs(hook) for one in chart.hooks_at(ref) if event in one.events]
    pinned = [one for one in providers if one.weight >= below and not movable(one)]
    lowered = {one: below for one in providers if one.weight > below and movable(one)}
    if not pinned:
        return lowered
    above = max(one.weight for one in late) + 1
    # Second choice: raise the hook itself, unless it would then pass a Job that was meant to run after it.
    overtakes = any(
        one.runs
        and event in one.events
        and hook.run_order < one.run_order
        and one.weight <= above
        and (not movable(one) or one.account != hook.account)
        for one in chart.hooks
    )
    if movable(hook) and not overtakes:
        return {hook: above}
    return {} if any(one in late or one.ref.kind == refs.NAMESPACE for one in pinned) else lowered


def describe_changes(before: list[Hook], after: list[Hook]) -> list[str]:
    """One line for each hook whose weight or delete policy differs between the two lists."""
    lines = []
    for old, new in zip(before, after, strict=True):
        changes = [f"weight {new.weight}"] if new.weight != old.weight else []
        changes += [BEFORE_CREATION] if new.policies != old.policies else []
        if changes:
            lines.append(f"{new.ref}: {' and '.join(changes)}")
    return lines
