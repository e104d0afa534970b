"""Works out whether the objects that a hook needs exist at the moment when Helm runs the hook."""

from enum import Enum, auto

from webhook.deployers.helm.chart import ON_SUCCESS, POST_DELETE, PRE_DELETE, TEST, Chart, Hook, is_kept
from webhook.graph.node import LinkType
from webhook.graph.refs import BINDINGS, Ref

_INSTALL = frozenset({"pre-install", "post-install"})
# For each hook event, the events that have always happened before it.
EARLIER_EVENTS: dict[str, frozenset[str]] = {
    "pre-install": frozenset(),
    "post-install": frozenset({"pre-install"}),
    "pre-upgrade": _INSTALL,
    "post-upgrade": _INSTALL | {"pre-upgrade"},
    "pre-rollback": _INSTALL,
    "post-rollback": _INSTALL | {"pre-rollback"},
    TEST: _INSTALL,
    PRE_DELETE: _INSTALL,
    POST_DELETE: _INSTALL | {PRE_DELETE},
}


def events_during(status: str) -> tuple[str, ...]:
    """The events whose hooks Helm can be running while a release has that status."""
    action = "delete" if status == "uninstalling" else status.removeprefix("pending-")
    return (TEST,) if action == status else (f"pre-{action}", f"post-{action}")


class Presence(Enum):
    """Whether an object that a hook needs exists when the hook runs, and if not, why."""

    PRESENT = auto()
    LATER_HOOK = auto()  # a hook of the same event, which Helm creates later
    NOT_INSTALLED = auto()  # a regular object, before the install
    UNINSTALLED = auto()  # a regular object, after the uninstall
    DELETED_HOOK = auto()  # a hook of another event, which Helm deletes once that has succeeded
    OTHER_EVENT = auto()  # a hook of an event that need not have happened
    OUTSIDE = auto()  # not in the release


def later_hooks(chart: Chart, hook: Hook, event: str, need: Ref) -> list[Hook]:
    """The definitions of `need` as a hook that Helm creates after `hook`, at the same event."""
    return [
        other for other in chart.hooks_at(need) if event in other.events and other.run_order > hook.run_order
    ]


def presence(chart: Chart, hook: Hook, event: str, need: Ref) -> Presence:
    """Whether `need` exists when Helm runs `hook` at `event`, going by the chart alone."""
    providers, regular = chart.hooks_at(need), chart.objects.get(need)
    earlier = [other for other in providers if other.events & EARLIER_EVENTS.get(event, frozenset())]
    if any(event in other.events and other.run_order < hook.run_order for other in providers):
        return Presence.PRESENT
    if regular is not None and event != "pre-install" and (event != POST_DELETE or is_kept(regular)):
        return Presence.PRESENT
    if regular is None and any(ON_SUCCESS not in other.policies for other in earlier):
        return Presence.PRESENT
    if later_hooks(chart, hook, event, need):
        return Presence.LATER_HOOK
    if regular is not None:
        return Presence.UNINSTALLED if event == POST_DELETE else Presence.NOT_INSTALLED
    if earlier:
        return Presence.DELETED_HOOK
    return Presence.OTHER_EVENT if providers else Presence.OUTSIDE


def needs_at(chart: Chart, hook: Hook, event: str) -> list[Ref]:
    """The objects that a hook needs at `event`: those that its Pod starts with, and some of its RBAC.

    Hooks often share an account, and some of its bindings are meant for another event or a later Job. So
    absent RBAC counts only if the hook would have no working binding at all, or if it comes too late and no
    later hook uses the account.
    """
    rights = [ref for ref in chart.rights(hook) if chart.defines(ref)]
    states = {ref: presence(chart, hook, event, ref) for ref in rights}
    late = [ref for ref in rights if states[ref] is Presence.LATER_HOOK]
    granted = any(
        all(
            states.get(ref, Presence.PRESENT) is Presence.PRESENT
            for ref in (one.ref, *one.targets(LinkType.USES))
        )
        for one in chart.graph.find(ref for ref in rights if ref.kind in BINDINGS)
    )
    if not granted and hook.account.name != "default":
        return [*hook.start_needs, *(late or rights)]
    shared = any(
        other.runs
        and event in other.events
        and other.run_order > hook.run_order
        and other.account == hook.account
        for other in (chart.hooks if late else ())
    )
    return [*hook.start_needs, *(() if shared else late)]
