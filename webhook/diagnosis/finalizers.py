"""Why a finalizer stays: its controller is gone, stopped, locked out, or merely not done."""

from typing import NamedTuple

from webhook.diagnosis.causes import Cause, Code, last_resort
from webhook.diagnosis.symptoms import Symptoms
from webhook.formatting.commands import command_line, helm, kubectl
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.graph import refs
from webhook.graph.finalizers import is_kubernetes_own
from webhook.graph.grants import may_finalize, rules_in
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import Ref
from webhook.needs.controllers.instances import watched_by
from webhook.needs.controllers.lost import observation_of
from webhook.needs.finalizers import Certainty
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.profiles.catalog import controller_ref


class Fault(NamedTuple):
    """What keeps a finalizer's controller from removing it, if anything does."""

    code: Code
    sentence: str
    repairs: tuple[Repair, ...]


def controller_fault(needs: Needs, node: Node, finalizer: str, symptoms: Symptoms) -> Fault:
    """The fault of the finalizer's controller. Its code is `FINALIZER_PENDING` if none is found."""
    view, controllers = needs.view, needs.edges.finalizers.controllers(node, finalizer)
    subject = (
        "Its controller, going by RBAC," if controllers.certainty is Certainty.GUESSED else "Its controller"
    )
    if is_kubernetes_own(finalizer):
        look = Repair("See what it waits for.", (kubectl(view.graph, "describe", node.ref),))
        return Fault(Code.FINALIZER_PENDING, "Kubernetes removes it.", (look,))
    if faults := [_fault_of(needs, node, workload, subject) for workload in controllers.workloads]:
        # One sound controller is enough, so another's fault counts only if none is sound.
        return next((one for one in faults if one.code == Code.FINALIZER_PENDING), faults[0])
    if view.catalog.runs_outside(node.ref.kind, finalizer):
        look = Repair("Wait, or read its Events.", (kubectl(view.graph, "describe", node.ref),))
        return Fault(Code.FINALIZER_PENDING, "Its controller runs outside the cluster.", (look,))
    if any(kind in view.graph.unread for kind in refs.WORKLOADS):
        return Fault(
            Code.FINALIZER_PENDING, "Its controller is not among the workloads that you may list.", ()
        )
    return _missing_controller(needs, node, finalizer, symptoms)


def finalizer_cause(needs: Needs, nodes: list[Node], finalizer: str, symptoms: Symptoms) -> Cause:
    """Why a finalizer stays on these objects, which are all of one kind and in one namespace."""
    view, node = needs.view, nodes[0]
    code, sentence, repairs = controller_fault(needs, node, finalizer, symptoms)
    guessed = (need.provider for need in needs.of(node) if need.is_conventional)
    lost = [ref for ref in guessed if view.is_missing(ref)]
    if code is Code.FINALIZER_PENDING and lost:
        sentence += f" It may need {listing(lost)}, which the object refers to and which does not exist."
    waiting = tuple(one.ref for one in nodes)
    waits = f"{listing(waiting)} {'waits' if len(waiting) == 1 else 'wait'} for the finalizer {finalizer}."
    return Cause(code, waiting, f"{waits} {sentence}", (*repairs, *last_resort(view.graph, nodes, finalizer)))


def _fault_of(needs: Needs, node: Node, workload: Node, subject: str) -> Fault:
    """What keeps one controller from working: a lost account or mount, missing rights, or no replicas."""
    view, graph = needs.view, needs.view.graph
    subject = f"{subject} {workload.ref}"
    used = workload.targets(LinkType.RUNS_AS) + workload.targets(LinkType.MOUNTS)
    if lost := [ref for ref in used if view.is_missing(ref)]:
        restart = _on_workload(view, workload.ref, "rollout", "restart")
        repair = Repair(f"Put {listing(lost)} back, and restart the controller.", (restart,))
        return Fault(Code.PROVIDER_MISSING, f"{subject} has lost {listing(lost)}.", (repair,))
    kind, account = graph.kinds[node.ref.kind], used[0]
    rules = rules_in(needs.edges.finalizers.grants_of(workload), node.ref.namespace)
    if all(map(graph.knows, refs.ROLES | refs.BINDINGS)) and not may_finalize(rules, kind):
        resource = f"{kind.plural}.{kind.group}".rstrip(".")
        repair = Repair(f"Put back the role and binding that let {account} update {resource}.")
        sentence = f"{subject} runs as {account}, which may neither update nor patch {resource}."
        return Fault(Code.VERB_MISSING, sentence, (repair,))
    if workload.has_finished:
        repair = Repair("Scale it up.", (kubectl(graph, "scale", workload.ref, "--replicas=1"),))
        return Fault(Code.CONTROLLER_STOPPED, f"{subject} is scaled to zero.", (repair,))
    repair = Repair("Wait, or read its log.", (_on_workload(view, workload.ref, "logs"),))
    return Fault(Code.FINALIZER_PENDING, f"{subject} lacks nothing that pruneguard knows of.", (repair,))


def _on_workload(view: View, ref: Ref, *verb: str) -> str:
    target = f"{view.graph.kinds[ref.kind].plural}/{ref.name}"
    return command_line("kubectl", "-n", ref.namespace, *verb, target)


def _missing_controller(needs: Needs, node: Node, finalizer: str, symptoms: Symptoms) -> Fault:
    """The fault when no workload removes the finalizer, with any hint of which one used to."""
    view = needs.view
    releases = [one.release for one in needs.ancestry.ancestors(node).values() if one.release]
    release = next((ref for ref in releases if (one := view.get(ref)) is None or one.deleting), None)
    elsewhere = needs.edges.finalizers.able(node, finalizer).workloads
    if names := _controller_names(view, node, finalizer):
        sentence = f"Its controller, {listing(names)}, is not in the cluster."
    else:
        sentence = "No workload in the cluster is known to remove it."
        if manager := symptoms.managers.get((node.ref.kind, finalizer)):
            sentence += f" It was added by {manager}."
    for workload in [one for one in elsewhere if watched_by(one).namespaces][:1]:
        sentence += f" {workload.ref} watches only {listing(watched_by(workload).namespaces)}."
    repairs = [Repair("Install the controller again until the object has gone, and only then remove it.")]
    if release is not None:
        sentence += f" It may have gone with the uninstall of {release}"
        if lost := symptoms.lost_workloads.get(release):
            sentence += f", which took {listing(lost)}"
            manifest = helm(release, "get", "manifest")
            repairs[0] = Repair(f"{repairs[0].action} The release's record still has it.", (manifest,))
        sentence += "."
    else:
        repairs.insert(0, Repair("If it runs outside the cluster, wait, or read its log there."))
    return Fault(Code.CONTROLLER_MISSING, sentence, tuple(repairs))


def _controller_names(view: View, node: Node, finalizer: str) -> list[str]:
    observation = observation_of(view, node, finalizer)
    if observation is not None and observation.controllers:
        return [str(seen.workload) for seen in observation.controllers if view.get(seen.workload) is None]
    return [
        next((name for match in rule.workload for name in match.name), rule.name)
        for rule in view.catalog.controllers_for(node.ref.kind, finalizer)
        if not view.linked(LinkType.CONTROLS, controller_ref(rule.name))
    ]
