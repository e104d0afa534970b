"""The root causes of a deletion that does not finish."""

from collections.abc import Iterable, Iterator

from webhook.graph.node import PAUSED, Node, Tie
from webhook.graph.records import Deferral
from webhook.graph.refs import NAMESPACE, POD, RELEASE, Ref
from webhook.teardown.cascade import FOREGROUND, Cascade, contents, owned
from webhook.teardown.commands import delete_command, kubectl
from webhook.teardown.diagnosis_backends import dead_apis, dead_webhooks
from webhook.teardown.diagnosis_finalizers import finalizer_cause
from webhook.teardown.diagnosis_providers import live_objects_behind, lost_providers, lost_wholes
from webhook.teardown.forecast import forecast
from webhook.teardown.needs import Needs, may_be_needed
from webhook.teardown.repairs import Cause, Repair, listing
from webhook.teardown.symptoms import Symptoms
from webhook.teardown.verdict import Outcome
from webhook.teardown.view import View
from webhook.teardown.wholes import parts_of, whole_of
from webhook.teardown.wording import cause as chain_of
from webhook.teardown.wording import describe


def suspects(view: View, starts: Iterable[Node]) -> list[Node]:
    """All that the deletion of these takes or works through, nearest first."""
    found: dict[Ref, Node] = {}
    queue = list(starts)
    for start in queue:
        for node in () if start.ref in found else Cascade(view, start).nodes.values():
            found[node.ref] = node
            if node.deleting and (whole := whole_of(view, node)):
                queue += parts_of(view, node) if whole == node.ref else view.find(node.targets(Tie.PART_OF))
    return list(found.values())


def diagnose(view: View, nodes: list[Node], symptoms: Symptoms) -> list[Cause]:
    """Of `suspects`. An object that only waits for another one is no cause, and the weightiest come first."""
    needs = Needs(view)
    stuck = [node for node in nodes if node.deleting and node.ref.kind != RELEASE]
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
    if symptoms.guarded:
        causes += [found for node in nodes for found in _held(needs, node)]
    causes += _stopping(view, stuck)
    return sorted(causes, key=lambda found: found.code in ("finalizer-pending", "pod-stopping"))


def _waits_for_others(view: View, node: Node) -> bool:
    below = contents(view, node) + (owned(view, node) if FOREGROUND in node.finalizers else [])
    if whole_of(view, node) == node.ref:
        below += parts_of(view, node)
    # A controller that has deleted none of them yet may be the cause itself.
    return any(one.deleting and one.ref != node.ref for one in below + owned(view, node))


def _paused(view: View, node: Node, symptoms: Symptoms) -> Iterator[Cause]:
    is_whole = whole_of(view, node) == node.ref
    if PAUSED in node.tags and (node.deleting or is_whole):
        parts = [part.ref for part in parts_of(view, node) if is_whole and (node.deleting or part.deleting)]
        work = "its deletion" if node.deleting else f"the deletion of {listing(parts)}"
        yield Cause(
            "paused",
            (node.ref, *parts),
            f"{describe(view, node)} is paused, so its controller does not work on {work}.",
            (Repair("Unpause it.", symptoms.unpause.get(node.ref, ())),),
        )


def _held(needs: Needs, node: Node) -> Iterator[Cause]:
    """A delete that has been sent, or will be, and that pruneguard does not let through yet."""
    view, graph = needs.view, needs.view.graph
    is_release = node.ref.kind == RELEASE
    can_be_refused = node.ref.kind in view.catalog.root_kinds or may_be_needed(graph, view.catalog, node.ref)
    route = needs.ancestry.route(node) if can_be_refused else None
    if route is None or node.deleting != is_release or (route and not route[0].node.deleting):
        return
    verdict = forecast(view, node)
    deferred = graph.records.get(Deferral, node.uid) is not None
    by_helm = bool(route) and route[0].node.ref.kind == RELEASE  # the release's own cause says it once
    if verdict.outcome is not Outcome.DENY or verdict.audit or by_helm:
        return
    dependents = list({hold.dependent.ref: hold.dependent for hold in verdict.holds}.values())
    staying = [one.ref for one in dependents if not needs.ancestry.leaving(one)]
    first = (
        Repair(f"Delete {listing(staying)}.", tuple(delete_command(graph, ref) for ref in staying), True)
        if staying
        else Repair("Wait: the hold ends by itself once that has gone.")
    )
    override = kubectl(graph, "annotate", dependents[0].ref, "pruneguard.io/allow-delete=<reason>")
    yield Cause(
        "held",
        (node.ref,),
        f"pruneguard {'has deferred the delete of' if deferred else 'holds'} {node.ref} "
        f"for {listing([describe(view, one) for one in dependents])}. {' '.join(chain_of(verdict.holds[0]))}",
        (first, Repair("Or abandon it, and leave its clean-up undone.", (override,), destructive=True)),
    )


def _stopping(view: View, stuck: list[Node]) -> Iterator[Cause]:
    pods = tuple(node.ref for node in stuck if node.ref.kind == POD and not node.finalizers)
    if pods:
        forced = tuple(kubectl(view.graph, "delete", ref, "--force", "--grace-period=0") for ref in pods)
        yield Cause(
            "pod-stopping",
            pods,
            f"No kubelet has yet confirmed the end of {listing(pods)}.",
            (
                Repair("Wait for the grace period, then check that the Node is ready."),
                Repair("If the Node is lost, force it. Its containers may go on running.", forced, True),
            ),
        )
