"""Decides whether to refuse a hook that Helm is creating, because what it lacks can no longer appear."""

from webhook.deployers.helm.chart import DELETE_EVENTS, PRE_DELETE, Chart, Hook
from webhook.graph import refs
from webhook.graph.fields import dig, items
from webhook.graph.kinds import BUILT_IN
from webhook.graph.refs import Ref
from webhook.hooks.preflight.checks import finding_for_need
from webhook.hooks.preflight.timing import Presence, events_during, presence


def refusal(chart: Chart, hook: Hook, status: str, missing: list[Ref], without_hooks: str) -> str:
    """The message that refuses the hook, with the cause and the way out.

    Empty if something may yet create all of `missing`. `status` is that of the release, and `without_hooks`
    is the command that uninstalls it with no hook.
    """
    events = [event for event in events_during(status) if event in hook.events]
    need = next((need for need in missing if events and _cannot_appear(chart, hook, events, need)), None)
    if need is None:
        return ""
    # Use the release record's version of the hook, whose weight may differ from the annotation's.
    recorded = next((one for one in chart.hooks_at(hook.ref) if one.events & set(events)), hook)
    states = ((event, presence(chart, recorded, event, need)) for event in events)
    event, state = next((pair for pair in states if pair[1] is not Presence.PRESENT), (events[0], None))
    if state is None and event == PRE_DELETE and any(event in one.events for one in chart.hooks_at(need)):
        # The running uninstall read the release record before its weights were corrected.
        cause = f"{hook.ref} ({event}) needs {need}, which this run has not created first."
        fix = "Uninstall again: the release record has the hooks in the right order now."
    elif state is None:
        cause, fix = f"{hook.ref} ({event}) needs {need}, which has been deleted.", "Create it again."
    else:
        finding = finding_for_need(chart, recorded, event, need, state, False)
        cause, fix = finding.message, finding.fix
    lines = [f"this hook cannot start, and Helm would wait for it in vain. {cause}", fix]
    if event == PRE_DELETE:
        lines.append(f"To uninstall without running any hook:\n    {without_hooks}")
    return "\n  ".join(lines)


def _cannot_appear(chart: Chart, hook: Hook, events: list[str], need: Ref) -> bool:
    """Whether nothing can create the missing object while Helm waits for the hook."""
    if chart.defines(need):
        return True  # Helm creates nothing while it waits for a hook
    if any(one.ref.kind not in BUILT_IN and one.events & set(events) for one in chart.hooks):
        return False  # another hook, such as an ExternalSecret, may have a controller create it
    deleting = events[0] in DELETE_EVENTS
    if need.kind != refs.ACCOUNT:
        # An init container, or the driver of a CSI volume, can write a Secret for its own Pod.
        spec = hook.pod_spec
        writes = items(spec, "initContainers") or any(dig(volume, "csi") for volume in items(spec, "volumes"))
        return deleting and not writes
    # An account may still be created by a workload that the release has just installed, or by the controller
    # of one of its custom resources.
    custom = any(ref.kind not in BUILT_IN for ref, _ in chart.bodies())
    return deleting or (not custom and not any(event.startswith("post-") for event in events))
