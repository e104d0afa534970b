"""The root causes of a deletion that does not finish."""

from collections.abc import Iterable, Iterator

from webhook.deployers.lookup import is_api_object
from webhook.diagnosis.backends import dead_apis, dead_webhooks
from webhook.diagnosis.causes import Cause, Code
from webhook.diagnosis.finalizers import finalizer_cause
from webhook.diagnosis.holds import hold_causes
from webhook.diagnosis.providers import live_objects_behind, lost_providers, lost_wholes
from webhook.diagnosis.symptoms import Symptoms
from webhook.formatting.commands import kubectl
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.graph.node import PAUSED, LinkType, Node
from webhook.graph.refs import NAMESPACE, POD, Ref
from webhook.messages.verdicts import describe
from webhook.needs.cascade import FOREGROUND, Cascade, contents, owned
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.needs.wholes import parts_of, whole_of

# The codes of causes: what stops everything, faults, what needs a decision, what may only be slow, leftovers.
_RANKS = (
    *(Code.API_UNAVAILABLE, Code.WEBHOOK_UNAVAILABLE),
    *(
        Code.PAUSED,
        Code.PROVIDER_MISSING,
        Code.VERB_MISSING,
        Code.CONTROLLER_STOPPED,
        Code.HOOK_BROKEN,
        Code.HOOK_UNFINISHED,
    ),
    *(Code.CONTROLLER_MISSING, Code.HELD, Code.UNINSTALL_UNFINISHED),
    *(Code.FINALIZER_PENDING, Code.POD_STOPPING, "waits"),
    *(Code.LEASE_LEFT, Code.HOOK_LEFT),
)


def objects_involved(view: View, starts: Iterable[Node]) -> list[Node]:
    """All that the deletion of these takes or works through, nearest first."""
    found: dict[Ref, Node] = {}
    queue = list(starts)
    for start in queue:
        for node in () if start.ref in found else Cascade(view, start).nodes.values():
            found[node.ref] = node
            if node.deleting and (whole := whole_of(view, node)):
                queue += (
                    parts_of(view, node) if whole == node.ref else view.find(node.targets(LinkType.PART_OF))
                )
    return list(found.values())


def diagnose(view: View, nodes: list[Node], symptoms: Symptoms) -> list[Cause]:
    """Why the deletions among `nodes` are stuck, the likeliest root cause first.

    `nodes` comes from `objects_involved`. An object that only waits for another one is not a cause.
    """
    needs = Needs(view)
    stuck = [node for node in nodes if node.deleting and is_api_object(node.ref)]
    namespaces = tuple(node.ref for node in stuck if node.ref.kind == NAMESPACE)
    causes: list[Cause] = []
    for node in (*stuck, *live_objects_behind(view, stuck)):
        causes += _paused(view, node, symptoms)
        causes += lost_providers(needs, node, symptoms)
    causes += lost_wholes(view, stuck, symptoms)
    explained = {ref for found in causes for ref in found.objects}
    by_finalizer: dict[tuple[str, str, str], list[Node]] = {}
    for node in stuck:
        if node.ref in explained or whole_of(view, node) in explained or _waits_for_others(view, node):
            continue
        for finalizer in node.finalizers:
            by_finalizer.setdefault((node.ref.kind, node.ref.namespace, finalizer), []).append(node)
    causes += [finalizer_cause(needs, held, key[2], symptoms) for key, held in by_finalizer.items()]
    causes += dead_apis(view, namespaces, symptoms)
    causes += dead_webhooks(view, stuck, symptoms)
    if symptoms.webhook_registered:
        causes += hold_causes(needs, nodes)
    causes += _stopping(view, stuck)
    return arranged(causes)


def arranged(causes: list[Cause]) -> list[Cause]:
    """The likeliest root cause first, and each repair only under the first cause that has it."""
    said: set[Repair] = set()
    result = []
    for cause in sorted(causes, key=lambda one: _RANKS.index("waits" if one.only_waits else one.code)):
        result.append(cause._replace(repairs=tuple(one for one in cause.repairs if one not in said)))
        said.update(cause.repairs)
    return result


def _waits_for_others(view: View, node: Node) -> bool:
    below = contents(view, node) + (owned(view, node) if FOREGROUND in node.finalizers else [])
    if whole_of(view, node) == node.ref:
        below += parts_of(view, node)
    # A controller that has deleted none of them yet may be the cause itself.
    return any(one.deleting and one.ref != node.ref for one in below + owned(view, node))


def _paused(view: View, node: Node, symptoms: Symptoms) -> Iterator[Cause]:
    is_whole = whole_of(view, node) == node.ref
    if PAUSED in node.states and (node.deleting or is_whole):
        parts = [part.ref for part in parts_of(view, node) if is_whole and (node.deleting or part.deleting)]
        work = "its deletion" if node.deleting else f"the deletion of {listing(parts)}"
        yield Cause(
            Code.PAUSED,
            (node.ref, *parts),
            f"{describe(view, node)} is paused, so its controller does not work on {work}.",
            (Repair("Unpause it.", symptoms.unpause.get(node.ref, ())),),
        )


def _stopping(view: View, stuck: list[Node]) -> Iterator[Cause]:
    pods = tuple(node.ref for node in stuck if node.ref.kind == POD and not node.finalizers)
    if pods:
        forced = tuple(kubectl(view.graph, "delete", ref, "--force", "--grace-period=0") for ref in pods)
        yield Cause(
            Code.POD_STOPPING,
            pods,
            f"No kubelet has yet confirmed the end of {listing(pods)}.",
            (
                Repair("Wait for the grace period, then check that the Node is ready."),
                Repair("If the Node is lost, force it. Its containers may go on running.", forced, True),
            ),
        )
