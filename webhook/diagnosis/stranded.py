"""Stranded objects: those that have lost a provider or their controller, and so cannot finish being deleted.

It goes by the cluster as it stands, so it does not matter whether pruneguard saw the delete that did it.

A controller that runs outside the cluster looks missing. So a missing one counts for a live object only if it
is known to have run here: it was observed, its account is still there, or the release that installed its CRD
has gone. For a terminating object it also counts if the kind is a custom one, or after ten minutes.
"""

from collections.abc import Iterable, Iterator

from webhook.deployers.lookup import is_api_object
from webhook.diagnosis.causes import Cause, Code
from webhook.diagnosis.diagnose import causes_among
from webhook.diagnosis.finalizers import Fault, controller_fault
from webhook.diagnosis.providers import missing_needs, restore
from webhook.diagnosis.symptoms import Symptoms
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.repair import Repair
from webhook.formatting.text import counted, listing
from webhook.graph.finalizers import is_kubernetes_own, project_of
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.refs import Ref, namespace_ref
from webhook.needs.controllers.lost import has_no_controller, may_have_hidden_controller, ran_in_cluster
from webhook.needs.finalizers import Certainty
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.needs.wholes import whole_of

# A deletion that has lasted this long counts as stuck, even if no fault is known.
OVERDUE_SECONDS = 600
_FAULTS = (Code.API_UNAVAILABLE, Code.PROVIDER_MISSING, Code.VERB_MISSING, Code.CONTROLLER_STOPPED)
_IF_OUTSIDE = "If its controller runs elsewhere, give it `outsideCluster: true` in a profile."


def stranded(view: View) -> list[Cause]:
    """What is stranded in opted-in namespaces, with the deletions that hang now first."""
    graph, needs = view.graph, Needs(view)
    view.budget.spend(len(graph))
    nodes = [
        node
        for node in graph.everything()
        if (node.finalizers or node.deleting) and is_api_object(node.ref) and opted_in(mode_of(graph, node))
    ]
    causes = causes_among(needs, [node for node in nodes if node.deleting], Symptoms())
    hanging = [with_why_command(view, cause) for cause in causes if is_lasting(needs, cause)]
    return hanging + would_hang(needs, nodes, with_doubtful=False)


def is_overdue(view: View, node: Node) -> bool:
    return node.deleting and view.now > node.deleted_at + OVERDUE_SECONDS


def is_lasting(needs: Needs, cause: Cause) -> bool:
    """Whether the cause of a stuck deletion is a fault, which waiting will not mend."""
    if cause.code is not Code.CONTROLLER_MISSING:
        return cause.code in _FAULTS
    view, finalizers = needs.view, needs.edges.finalizers
    return any(
        is_overdue(view, node)
        or ran_in_cluster(view, finalizers, node, name)
        # A cloud's control plane often finalizes Services and Ingresses, and no workload shows that.
        or (needs.edges.definition(node) and not may_have_hidden_controller(view, finalizers, node, name))
        for node in view.find(cause.objects)
        for name in node.finalizers
        if has_no_controller(view, finalizers, node, name)
    )


def with_why_command(view: View, cause: Cause) -> Cause:
    """The cause of a stuck deletion for an overview. It names the Namespace, and leaves repairs to `why`."""
    first, message = cause.objects[0], cause.message
    if view.terminating(first.namespace):
        first = namespace_ref(first.namespace)
        message = f"{first} is stuck. {message}"
    elif cause.code is Code.API_UNAVAILABLE:
        message = f"{listing(cause.objects)} cannot finish terminating. {message}"
    command = pruneguard_command(view.graph, "why", first, view.own_namespace)
    return cause._replace(message=message, repairs=(Repair("See how to repair it.", (command,)),))


def would_hang(needs: Needs, nodes: Iterable[Node], *, with_doubtful: bool) -> list[Cause]:
    """Why those of the objects that are not being deleted would hang if they were.

    `with_doubtful` adds those whose controller is only scaled to zero, or may run outside the cluster.
    """
    live = [node for node in nodes if node.finalizers and not node.deleting and Flag.MOVED not in node.flags]
    return [*_lost_providers(needs, live), *_lost_controllers(needs, live, with_doubtful)]


def _lost_providers(needs: Needs, nodes: list[Node]) -> Iterator[Cause]:
    view = needs.view
    dependents: dict[tuple[Ref, str], list[Ref]] = {}
    for node in nodes:
        # A new Cluster has Machines long before it has its Secrets, and a paused object may be half restored.
        is_paused = Flag.PAUSED in node.flags
        if node.targets(LinkType.NEEDS) and whole_of(view, node) != node.ref and not is_paused:
            # A replaceable provider may not be missed: a volume is often deleted without its StorageClass.
            lost = [one for one in missing_needs(needs, node) if not one.relation.replaceable]
            for need in lost[:1]:
                dependents.setdefault((need.provider, need.reason), []).append(node.ref)
    for (provider, reason), refs in sorted(dependents.items()):
        message = f"Deleting {listing(sorted(refs), 1)} would hang without {provider}, which {reason}."
        yield Cause(
            Code.PROVIDER_MISSING, tuple(sorted(refs)), message, (restore(view, provider, waits=False),)
        )


def _lost_controllers(needs: Needs, nodes: list[Node], with_doubtful: bool) -> Iterator[Cause]:
    alike: dict[tuple[str, str, str, str, Ref | None], list[Node]] = {}
    for node in nodes:
        for name in node.finalizers:
            if not is_kubernetes_own(name):
                key = (name, *node.ref[:2], node.manager_of(name), node.release)
                alike.setdefault(key, []).append(node)
    # One controller's finalizers share an entry: they have the same fault, and are of the same project.
    by_fault: dict[tuple[str, Fault], dict[Ref, str]] = {}
    for (name, *_), group in alike.items():
        if fault := _lasting_fault(needs, group[0], name, with_doubtful):
            by_fault.setdefault((project_of(name), fault), {}).update((node.ref, name) for node in group)
    for (_, (code, sentence, repairs)), names in sorted(by_fault.items(), key=lambda one: -len(one[1])):
        refs, others = tuple(sorted(names)), len(set(names.values())) - 1
        finalizers = names[refs[0]] + (f" and {counted(others, 'other')}" if others else "")
        message = f"Deleting {listing(refs, 1)} would hang on the finalizer {finalizers}. {sentence}"
        yield Cause(code, refs, message, repairs)


def _lasting_fault(needs: Needs, node: Node, finalizer: str, with_doubtful: bool) -> Fault | None:
    view, finalizers = needs.view, needs.edges.finalizers
    if has_no_controller(view, finalizers, node, finalizer):
        if ran_in_cluster(view, finalizers, node, finalizer):
            return controller_fault(needs, node, finalizer, Symptoms())
        if not with_doubtful or may_have_hidden_controller(view, finalizers, node, finalizer):
            return None
        fault = controller_fault(needs, node, finalizer, Symptoms())
        return fault._replace(sentence=f"{fault.sentence} {_IF_OUTSIDE}")
    controllers = finalizers.controllers(node, finalizer)
    if not controllers.groups or controllers.certainty is Certainty.GUESSED:
        return None
    fault = controller_fault(needs, node, finalizer, Symptoms())
    return (
        fault if fault.code in _FAULTS and (with_doubtful or fault.code != Code.CONTROLLER_STOPPED) else None
    )
