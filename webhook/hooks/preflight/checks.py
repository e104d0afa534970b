"""Runs the preflight checks on a release's manifests, and words their findings."""

from collections.abc import Iterator

from webhook.deployers.argocd.annotations import hook_phases, is_deleted_on_success
from webhook.deployers.helm.chart import (
    BEFORE_CREATION,
    DELETE_EVENTS,
    DISPOSABLE,
    ON_SUCCESS,
    POLICY,
    PRE_DELETE,
    RBAC,
    WEIGHT,
    Chart,
    Hook,
    is_kept,
    lacks_before_creation,
)
from webhook.formatting.remarks import Remark, Severity
from webhook.graph import refs
from webhook.graph.fields import Json, dig
from webhook.graph.graph import Graph
from webhook.graph.refs import Ref
from webhook.hooks.preflight.generated import may_be_generated
from webhook.hooks.preflight.rights import check_binding, check_commands, check_names, exists, spec_path
from webhook.hooks.preflight.timing import EARLIER_EVENTS, Presence, later_hooks, needs_at, presence

_ANNOTATIONS = ("metadata", "annotations")


def check_chart(chart: Chart, live: Graph | None = None) -> list[Remark]:
    """Every finding on a chart's hooks and bindings. `live` is the cluster's graph, if there is a cluster."""
    found = [finding for hook in chart.hooks for finding in _check_hook(chart, hook, hook.events, live)]
    for binding in chart.graph.find(ref for ref, _ in chart.bodies() if ref.kind in refs.BINDINGS):
        found += check_binding(chart, binding, live)
    for ref, body in chart.bodies():
        found += _check_leftovers(ref, body)
        found += check_names(ref, body) if ref.kind in refs.BINDINGS else ()
    return list(dict.fromkeys(found))


def check_at_install(running: Chart, events: frozenset[str], stored: Chart, live: Graph) -> Iterator[Remark]:
    """The findings to print in Helm's output during an install, an upgrade or a rollback.

    For the hooks of the current `events`, only a wrong order is reported. Delete hooks get every check.
    `running` has the weights that the current operation uses. `stored` has the hardened ones, which a later
    uninstall will use.
    """
    for hook in running.hooks:
        if hook.runs:
            needs = _check_needs(running, hook, hook.events & events, live)
            yield from (finding for finding in needs if finding.rule == "hook-order")
    for hook in stored.hooks:
        if hook.events & DELETE_EVENTS:
            yield from _check_hook(stored, hook, hook.events & DELETE_EVENTS, live)
            for node in stored.graph.find(stored.rights(hook) if hook.runs else [hook.ref]):
                if node.ref.kind in refs.BINDINGS:
                    yield from check_binding(stored, node, live)


def _check_hook(chart: Chart, hook: Hook, events: frozenset[str], live: Graph | None) -> Iterator[Remark]:
    if not hook.runs:
        return
    yield from _check_needs(chart, hook, events, live)
    yield from check_commands(chart, hook, live)
    account = chart.objects.get(hook.account)
    if (
        PRE_DELETE in events
        and account is not None
        and not is_kept(account)
        and not chart.hooks_at(hook.account)
    ):
        yield Remark(
            "hook-not-repeatable",
            "warning",
            hook.ref,
            f"{hook.ref} (pre-delete) runs as {hook.account}, which the uninstall deletes: "
            "if that is interrupted, the next attempt has no account to run the hook.",
            "Give the hook an account and RBAC of its own, as pre-delete hooks of a lower weight.",
            (*spec_path(hook), "serviceAccountName"),
        )


def _check_needs(chart: Chart, hook: Hook, events: frozenset[str], live: Graph | None) -> Iterator[Remark]:
    """Report each object that the hook needs and will not find, for the first event at which it is absent."""
    seen: set[Ref] = set()
    for event in (event for event in EARLIER_EVENTS if event in events):
        for need in needs_at(chart, hook, event):
            state = presence(chart, hook, event, need)
            if state is Presence.PRESENT or need in seen:
                continue
            if state is Presence.OUTSIDE and may_be_generated(chart, hook, event, need):
                continue
            found = exists(live, need)
            if not (found and state in (Presence.OUTSIDE, Presence.OTHER_EVENT, Presence.NOT_INSTALLED)):
                seen.add(need)
                yield finding_for_need(chart, hook, event, need, state, found)


def finding_for_need(
    chart: Chart, hook: Hook, event: str, need: Ref, state: Presence, found: bool | None
) -> Remark:
    """The finding for a hook whose `need` is absent at `event`, for the reason `state`.

    `found` is whether the cluster has that object now, or None if that is not known.
    """
    subject = f"{hook.ref} ({event}) needs {need}, which"
    # Missing RBAC is only a warning: the hook still starts, and may not need those rights.
    severity: Severity = "warning" if need.kind in RBAC else "error"
    field = (*spec_path(hook), "serviceAccountName") if need.kind == refs.ACCOUNT else spec_path(hook)
    as_hook = f'Make it a {event} hook with {WEIGHT}: "{hook.weight - 1}".'
    if state is Presence.LATER_HOOK:
        late = [one for ref in needs_at(chart, hook, event) for one in later_hooks(chart, hook, event, ref)]
        weight = max((one.weight for one in late), default=hook.weight) + 1
        fix = f'Set {WEIGHT}: "{weight}" on the {hook.ref.short_kind}.'
        message = f"{subject} Helm creates only after it."
        return Remark("hook-order", severity, hook.ref, message, fix, (*_ANNOTATIONS, WEIGHT), event)
    if state is Presence.NOT_INSTALLED:
        rule, cause = "hook-need-late", "is not a hook, so Helm creates it only afterwards"
    elif state is Presence.UNINSTALLED:
        rule, cause = "hook-need-gone", "the uninstall has deleted by then"
    elif state is Presence.DELETED_HOOK:
        rule, cause = "hook-need-gone", f"is a hook of another event, and has gone by then ({ON_SUCCESS})"
    elif state is Presence.OTHER_EVENT:
        rule, cause, severity = "hook-need-missing", "is created only for other events", "warning"
    else:
        rule = "hook-need-missing"
        cause = "is not in the release" if found is None else "is in neither the release nor the cluster"
        # A controller may yet create a Secret or a ConfigMap for the release, but seldom an account.
        severity = "error" if found is False and need.kind == refs.ACCOUNT else "warning"
        as_hook = "Add it to the chart, or create it before the hook runs."
    return Remark(rule, severity, hook.ref, f"{subject} {cause}.", as_hook, field, event)


def _check_leftovers(ref: Ref, body: Json) -> Iterator[Remark]:
    """Findings for a hook that outlives its release, or whose old object makes the next run fail."""
    hook = Hook.annotated(ref, body)
    by_argo = hook_phases(body)
    cleared = ON_SUCCESS in hook.policies or is_deleted_on_success(body)
    has_no_ttl = ref.kind == refs.JOB and dig(body, "spec", "ttlSecondsAfterFinished") is None
    if (hook.events or by_argo) and has_no_ttl and not cleared and not is_kept(body):
        yield Remark(
            "hook-no-ttl",
            "warning",
            ref,
            f"{ref} is a hook with no TTL: it and its Pods outlive the release.",
            "Set spec.ttlSecondsAfterFinished; 604800 keeps its logs for a week.",
            ("spec",),
        )
    if hook.events and ref.kind in DISPOSABLE and lacks_before_creation(hook.policies) and not is_kept(body):
        yield Remark(
            "hook-delete-policy",
            "warning",
            ref,
            f"{ref} has a delete policy without {BEFORE_CREATION}: "
            "if a run leaves it behind, the next one fails on it.",
            f"Add {BEFORE_CREATION} to {POLICY}.",
            (*_ANNOTATIONS, POLICY),
        )
