"""Why an uninstall has not finished, and what a finished one has left behind."""

import math
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

from webhook.deployers.helm.chart import DELETE_EVENTS, PRE_DELETE, Chart, Hook
from webhook.deployers.helm.releases import uninstall_again, uninstall_without_hooks
from webhook.deployers.lookup import deployer_for
from webhook.diagnosis.causes import Cause, Code
from webhook.diagnosis.leftovers.orphans import orphaned_hooks, orphaned_leases
from webhook.formatting.commands import delete_commands, helm, kubectl
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing, tally
from webhook.graph import refs
from webhook.graph.fields import Json
from webhook.graph.node import Node
from webhook.graph.refs import Ref
from webhook.hooks.preflight.checks import check_at_install
from webhook.messages.undo import undo_deferral
from webhook.needs.cascade import contents
from webhook.needs.index import Needs
from webhook.needs.view import View


def uninstall_causes(view: View, release: Node, chart: Chart | None, *, is_held: bool) -> list[Cause]:
    """Why a release is still `uninstalling`.

    `chart` comes from its release record, if that could be read. `is_held` says that another cause names the
    release already.
    """
    ref = release.ref
    again = Repair(
        "Run the uninstall again, if it is not still running.", (uninstall_again(view.graph, release),)
    )
    skip = Repair(
        "Or uninstall without the hooks, and do their work by hand.",
        (uninstall_without_hooks(view.graph, ref),),
        destructive=True,
    )
    if faults := list(_hook_faults(view, ref, chart)) if chart else []:
        return [fault._replace(repairs=(*fault.repairs, again, skip)) for fault in faults]
    # Helm saves a hook as running just before it creates it, and does not save its failure. So the hook that
    # was marked last is the one at which the uninstall stopped.
    hooks = [hook for hook in chart.hooks if hook.runs and hook.events & DELETE_EVENTS] if chart else []
    running = [hook for hook in hooks if hook.running_since]
    if hook := max(running, key=attrgetter("running_since"), default=None):
        return [_unfinished_hook(view, hook, again, skip)]
    if is_held:
        return []
    left = [node.ref for node in contents(view, release)]
    message = "The uninstall was interrupted, or a delete was refused."
    if left:
        message += f" Still there: {listing(left)}."
    return [Cause(Code.UNINSTALL_UNFINISHED, (ref, *left), message, (again,))]


def _unfinished_hook(view: View, hook: Hook, again: Repair, skip: Repair) -> Cause:
    node, repairs = view.get(hook.ref), [again, skip]
    if node is not None:
        repairs.insert(0, Repair("See what it does.", (kubectl(view.graph, "describe", hook.ref),)))
    if node is not None and node.has_finished:
        state = "has ended, but the uninstall has not."
    elif view.is_missing(hook.ref):
        state = "did not finish, and has been deleted."
        if "hook-failed" in hook.policies:
            state += " Its policy hook-failed makes Helm delete it when it fails or times out."
        repairs[0] = again._replace(action="Run the uninstall again, and read the hook's log meanwhile.")
    else:
        state = "has not finished."
    return Cause(Code.HOOK_UNFINISHED, (hook.ref,), f"The hook {hook.ref} {state}", tuple(repairs))


def with_undo_advice(view: View, about: Ref, causes: list[Cause]) -> list[Cause]:
    """The causes, with a first repair that undoes the uninstall in case it was a mistake."""
    needs, asked = Needs(view), view.get(about)
    deployer = deployer_for(about)
    if not deployer.retries and asked is not None and asked.deleting:
        return _with_first_repair(causes, 0, deployer.undo_deletion(view.graph, asked))
    held = {
        node.ref: position
        for position, cause in enumerate(causes)
        for node in view.find(cause.objects)
        if cause.code == Code.HELD and needs.ancestry.deferred(node)
    }
    if not held:
        return causes
    # Deletes are deferred only for a deployer that does not retry, and its root cancels them all at once.
    cancel = undo_deferral(view, held if deployer.retries else [about])
    return _with_first_repair(causes, min(held.values()), cancel)


def _with_first_repair(causes: list[Cause], position: int, repair: Repair) -> list[Cause]:
    return [
        cause._replace(repairs=(repair, *cause.repairs)) if at == position else cause
        for at, cause in enumerate(causes)
    ]


def _hook_faults(view: View, release: Ref, chart: Chart) -> Iterator[Cause]:
    """What keeps the release's hooks from running: a lost provider, or an error that preflight finds."""
    for hook in (hook for hook in chart.hooks if hook.runs and PRE_DELETE in hook.events):
        regular = (ref for ref in chart.needs(hook) if ref in chart.objects and not chart.hooks_at(ref))
        lost = [ref for ref in regular if view.is_missing(ref)]
        if not lost:
            continue
        if len(lost) == 1 and lost[0].kind == refs.ACCOUNT:
            repair = Repair("Create the account again.", (kubectl(view.graph, "create", lost[0]),))
        else:
            manifest = helm(release, "get", "manifest")
            repair = Repair(f"Apply {listing(lost)} again, from the release's manifest.", (manifest,))
        message = f"The pre-delete hook {hook.ref} has lost {listing(lost)}, and cannot run without that."
        yield Cause(Code.PROVIDER_MISSING, (hook.ref,), message, (repair,))
    for finding in dict.fromkeys(check_at_install(chart, frozenset(), chart, view.graph)):
        if finding.severity == "error":
            code = Code.VERB_MISSING if finding.rule == "hook-verbs" else Code.HOOK_BROKEN
            yield Cause(code, (finding.ref,), finding.message, (Repair(finding.fix),))


def leftover_causes(view: View, about: Ref, leases: list[Json]) -> Iterator[Cause]:
    """The Leases and hooks that are left in the Namespace `about`, or in the namespace of that release.

    It goes by namespace, because neither a Lease nor a hook without a stamp names its release.
    """
    graph = view.graph
    is_release = about.kind != refs.NAMESPACE
    namespace = about.namespace if is_release else about.name
    # A Lease counts even before it expires, because whoever asks has just seen a Pod fail to lead.
    stale = [one for one in orphaned_leases(leases, graph, math.inf) if one.ref.namespace == namespace]
    if stale:
        left = tuple(lease.ref for lease in stale)
        holders = listing(sorted({lease.holder for lease in stale}))
        wait = max(lease.expires_at for lease in stale) - view.now
        waiting = (Repair(f"Wait {wait:.0f} s, until the last has run out."),) if wait >= 1 else ()
        yield Cause(
            Code.LEASE_LEFT,
            left,
            f"The holder of {listing(left)} no longer exists: Pod {holders}. "
            "A new Pod cannot lead until it has taken over.",
            (*waiting, _removal(view, "Delete them. The next leader creates its own.", left)),
        )
    hooks = tuple(
        node.ref
        for node in orphaned_hooks(graph)
        if (node.release == about if is_release and node.release else node.ref.namespace == namespace)
    )
    if hooks:
        yield Cause(
            Code.HOOK_LEFT,
            hooks,
            f"Helm does not delete hooks, so these have outlived their release: "
            f"{tally(Counter(ref.short_kind for ref in hooks))} ({listing(hooks)}).",
            (_removal(view, "Save any logs that you need, and delete them.", hooks),),
        )


def _removal(view: View, action: str, objects: tuple[Ref, ...]) -> Repair:
    return Repair(action, delete_commands(view.graph, objects), destructive=True)
