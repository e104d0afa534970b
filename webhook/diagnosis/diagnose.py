"""Finds the root causes of a deletion that does not finish."""

from collections.abc import Iterable, Iterator

from webhook.deployers.lookup import is_api_object
from webhook.diagnosis.backends import dead_webhooks, unavailable_apis
from webhook.diagnosis.causes import Cause, Code
from webhook.diagnosis.finalizers import finalizer_cause
from webhook.diagnosis.holds import hold_causes
from webhook.diagnosis.providers import live_objects_serving, lost_providers, lost_wholes
from webhook.diagnosis.symptoms import Symptoms
from webhook.formatting.commands import kubectl
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.refs import NAMESPACE, POD, Ref
from webhook.messages.verdicts import describe
from webhook.needs.cascade import FOREGROUND, Cascade, contents, owned
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.needs.wholes import parts_of, whole_of


def objects_involved(view: View, starts: Iterable[Node]) -> list[Node]:
    """The objects in which a cause can lie: the cascades of `starts`, nearest first.

    A terminating whole brings in its parts, and a terminating part its whole.
    """
    found: dict[Ref, Node] = {}
    queue = list(starts)
    for start in queue:
        for node in () if start.ref in found else Cascade(view, start).nodes.values():
            found[node.ref] = node
            if node.deleting and (whole := whole_of(view, node)):
                is_whole = whole == node.ref
                queue += parts_of(view, node) if is_whole else view.find(node.targets(LinkType.PART_OF))
    return list(found.values())


def diagnose(view: View, nodes: list[Node], symptoms: Symptoms) -> list[Cause]:
    """Why the deletions among `nodes` are stuck, the likeliest root cause first.

    `nodes` comes from `objects_involved`. An object that only waits for another one is not a cause.
    """
    return ranked(causes_among(Needs(view), nodes, symptoms))


def causes_among(needs: Needs, nodes: list[Node], symptoms: Symptoms) -> list[Cause]:
    """The same causes in the same order, but each with all its repairs."""
    view = needs.view
    stuck = [node for node in nodes if node.deleting and is_api_object(node.ref)]
    namespaces = tuple(node.ref for node in stuck if node.ref.kind == NAMESPACE)
    causes: list[Cause] = []
    for node in (*stuck, *live_objects_serving(view, stuck)):
        causes += _paused(view, node, symptoms)
        causes += lost_providers(needs, node)
    causes += lost_wholes(view, stuck)
    explained = {ref for found in causes for ref in found.objects}
    by_finalizer: dict[tuple[str, str, str], list[Node]] = {}
    for node in stuck:
        if node.ref in explained or whole_of(view, node) in explained or _waits_for_others(view, node):
            continue
        for finalizer in node.finalizers:
            by_finalizer.setdefault((node.ref.kind, node.ref.namespace, finalizer), []).append(node)
    causes += [finalizer_cause(needs, waiting, key[2], symptoms) for key, waiting in by_finalizer.items()]
    causes += [one._replace(objects=namespaces) for one in unavailable_apis(view) if namespaces]
    causes += dead_webhooks(view, stuck, symptoms)
    if symptoms.webhook_registered:
        causes += hold_causes(needs, nodes)
    causes += _stopping_pods(view, stuck)
    return sorted(causes, key=lambda one: one.rank)


def ranked(causes: list[Cause]) -> list[Cause]:
    """The causes with the likeliest root cause first, and each repair only under the first that has it."""
    said: set[Repair] = set()
    result = []
    for cause in sorted(causes, key=lambda one: one.rank):
        new = tuple(one for one in cause.repairs if one not in said)
        # What is left may be only the last resort, which must not pass for the way to go.
        pointer = " Try the repairs above first." if cause.repairs[:1] != new[:1] else ""
        result.append(cause._replace(message=cause.message + pointer, repairs=new))
        said.update(cause.repairs)
    return result


def _waits_for_others(view: View, node: Node) -> bool:
    """Whether something that the object takes is still terminating, so that the cause lies there."""
    below = contents(view, node) + (owned(view, node) if FOREGROUND in node.finalizers else [])
    if whole_of(view, node) == node.ref:
        below += parts_of(view, node)
    # If none of them is terminating, the object's own controller has not started, and may be the cause.
    return any(one.deleting and one.ref != node.ref for one in below + owned(view, node))


def _paused(view: View, node: Node, symptoms: Symptoms) -> Iterator[Cause]:
    is_whole = whole_of(view, node) == node.ref
    if Flag.PAUSED in node.flags and (node.deleting or is_whole):
        parts = [part.ref for part in parts_of(view, node) if is_whole and (node.deleting or part.deleting)]
        work = "its deletion" if node.deleting else f"the deletion of {listing(parts)}"
        yield Cause(
            Code.PAUSED,
            (node.ref, *parts),
            f"{describe(view, node)} is paused, so its controller does not work on {work}.",
            (Repair("Unpause it.", symptoms.unpause.get(node.ref, ())),),
        )


def _stopping_pods(view: View, stuck: list[Node]) -> Iterator[Cause]:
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
