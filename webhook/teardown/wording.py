"""A verdict in words: the blocker, the chain that leads to it, and what to do next."""

from collections import Counter

from webhook.graph import names
from webhook.graph.node import PAUSED, Node
from webhook.graph.refs import NAMESPACE, RELEASE, WORKLOADS
from webhook.teardown.blocking import can_be_ordered
from webhook.teardown.commands import delete_command, kubectl, printable
from webhook.teardown.holds import Hold
from webhook.teardown.leniency import Leniency
from webhook.teardown.order import handle_of
from webhook.teardown.verdict import Outcome, Verdict
from webhook.teardown.view import View
from webhook.teardown.wholes import parts_of, whole_of

MAX_NAMED = 5

WHY_ALLOWED = {
    Leniency.GUESSED: "that is only a guess",
    Leniency.REPLACEABLE: "this is not a teardown, and it can be put back",
    Leniency.REGENERATED: "it will be regenerated",
    Leniency.FOREIGN: "the reference comes from another namespace, and this one is not enforced",
    Leniency.CYCLE: "holding it would leave the two waiting for each other",
    Leniency.HELD_LATER: "what is needed is held when its own turn comes",
}


def named_holds(holds: list[Hold]) -> list[Hold]:
    """One for each of the first few dependents."""
    first: dict[object, Hold] = {}
    for hold in holds:
        first.setdefault(hold.dependent.ref, hold)
    return list(first.values())[:MAX_NAMED]


def counted(count: int, kind: str) -> str:
    if count == 1:
        return f"1 {kind}"
    if kind.endswith("y") and kind[-2:-1] not in "aeiou":
        return f"{count} {kind[:-1]}ies"
    return f"{count} {kind}{'es' if kind.endswith(('s', 'x')) else 's'}"


def describe(view: View, node: Node) -> str:
    """`Cluster org-acme/prod (3 Machines, 1 MachinePool)`."""
    parts = parts_of(view, node) if whole_of(view, node) == node.ref else []
    counts = sorted(Counter(part.ref.short_kind for part in parts).items())
    summary = ", ".join(counted(count, kind) for kind, count in counts)
    return f"{node.ref} ({summary})" if summary else str(node.ref)


def cause(hold: Hold) -> list[str]:
    """How the delete gets to the provider, and what the provider is needed for."""
    root, edges = hold.chain[0], hold.need.edges
    reason = f"{hold.need.relation.reason} {edges[0].finalizer}".strip()
    through = [str(edge.source.ref) for edge in reversed(edges[1:])]
    lines = []
    if len(hold.chain) > 1:
        steps = [_step(parent, node) for parent, node in zip(hold.chain, hold.chain[1:], strict=False)]
        lines.append(f"It {_verb(root, hold.chain[1])} {' > '.join(steps)},")
    elif not through:
        lines.append(f"It is the {root.ref.short_kind}")
    if through:
        lines.append(f"{'which' if lines else 'It'} is used by {', and so by '.join(through)},")
    return [*lines, f"which {reason}."] if len(hold.chain) > 1 or through else [f"{lines[0]} which {reason}."]


def _step(parent: Node, node: Node) -> str:
    return f"{node.ref.short_kind} {node.ref.name}" if parent.ref.kind == NAMESPACE else str(node.ref)


def _verb(root: Node, child: Node) -> str:
    if any(owner.uid == root.uid for owner in child.owners):
        return "owns"
    if root.inventories:
        return root.inventories[0].pruning.verb
    return "holds" if root.ref.kind == NAMESPACE else "deletes"


def _blockers(verdict: Verdict, holds: list[Hold]) -> str:
    view, named = verdict.needs.view, named_holds(holds)
    listed = [describe(view, hold.dependent) for hold in named]
    if more := len({hold.dependent.ref for hold in holds}) - len(named):
        listed.append(f"{'at least ' if verdict.partial else ''}{more} more")
    return listed[0] if len(listed) == 1 else f"{', '.join(listed[:-1])} and {listed[-1]}"


def _strands(verdict: Verdict, holds: list[Hold], modal: str = "would") -> list[str]:
    head = f"deleting {holds[0].chain[0].ref} {modal} strand {_blockers(verdict, holds)}."
    return [head, *(f"  {line}" for line in cause(holds[0]))]


def explain(verdict: Verdict) -> list[str]:
    """Lines. Each command stands on a line of its own, and there are none for a plain allow."""
    if verdict.outcome is Outcome.DEFER:
        lines = [
            f"{verdict.root.ref} stays for {_blockers(verdict, verdict.holds)}; pruneguard deletes it later.",
            *(f"  {line}" for line in cause(verdict.holds[0])),
        ]
    elif verdict.for_retry:
        lines = [
            f"{verdict.root.ref} stays, so that the pre-delete hooks can run when the uninstall is repeated."
        ]
        if verdict.holds:
            lines += [f"  {line}" for line in _strands(verdict, verdict.holds)]
        lines.append(f"  {_escape('it')}")
    elif verdict.outcome is Outcome.DENY:
        lines = [*_strands(verdict, verdict.holds), *(f"  {line}" for line in _advice(verdict))]
    elif verdict.cautions and (leniency := verdict.cautions[0].leniency):
        lines = [
            *_strands(verdict, verdict.cautions, "may"),
            f"  It is allowed, because {WHY_ALLOWED[leniency]}.",
        ]
    else:
        lines = []
    return [printable(line) for line in lines]


def _advice(verdict: Verdict) -> list[str]:
    lines = _deal_with_blockers(verdict)
    if can_be_ordered(verdict.root) and all(hold.trapped for hold in verdict.holds):
        offer, *command = _offer_order(verdict)
        ends_with_command = lines[-1].startswith(" ")
        lines[-1:] = [lines[-1], offer, *command] if ends_with_command else [f"{lines[-1]} {offer}", *command]
    return [*lines, _escape(_best_place_to_override(verdict))]


def _deal_with_blockers(verdict: Verdict) -> list[str]:
    needs, lead = verdict.needs, verdict.holds[0]
    if lead.need.relation.transient:
        return ["Try again once that has finished."]
    handles = {handle.ref: handle for handle in (handle_of(needs, one) for one in named_holds(verdict.holds))}
    staying = [handle for handle in handles.values() if not _is_going(verdict, handle)]
    in_git = [handle for handle in staying if needs.ancestry.recreator(handle)]
    by_hand = [handle for handle in staying if handle not in in_git]
    lines = [
        f"{ref} is paused, and cannot finish until it is resumed."
        for ref, handle in handles.items()
        if PAUSED in handle.tags
    ]
    if not staying:
        lines.append("That is being deleted already. This delete goes through once it has finished.")
    if by_hand:
        lines.append(f"Delete {_the(by_hand, lead)} first:")
        lines += [f"  {delete_command(needs.view.graph, handle.ref)}" for handle in by_hand]
    if in_git:
        lines.append(f"Remove {_the(in_git, lead)} from Git first.")
    return lines


def _offer_order(verdict: Verdict) -> list[str]:
    root, annotation = verdict.root, f"{names.TEARDOWN}={names.ORDERED}"
    # Its parent would undo what kubectl annotates, and put it back once it had gone.
    if verdict.needs.ancestry.recreator(root):
        return [f"Or annotate the {root.ref.short_kind} in Git with {annotation}, and then remove it."]
    command = kubectl(verdict.needs.view.graph, "annotate", root.ref, annotation)
    return ["Or have it all torn down in a safe order, and delete again:", f"  {command}"]


def _best_place_to_override(verdict: Verdict) -> str:
    lead = verdict.holds[0]
    # Each part of a controller is refused in turn, and one annotation on its workload covers them all.
    workloads = [edge.source for edge in lead.need.edges[1:] if edge.source.ref.kind in WORKLOADS]
    if verdict.uninstall and workloads:
        return str(workloads[0].ref)
    return str(lead.dependent.ref) if verdict.root.ref.kind == RELEASE else "it"


def _is_going(verdict: Verdict, node: Node) -> bool:
    route = verdict.needs.ancestry.route(node, unattended=True)
    return route is not None and all(taker.node.ref != verdict.root.ref for taker in route)


def _the(handles: list[Node], lead: Hold) -> str:
    if len(handles) == 1 and handles[0].ref == lead.dependent.ref:
        return f"the {lead.dependent.ref.short_kind}"
    return ", ".join(str(handle.ref) for handle in handles)


def _escape(subject: str) -> str:
    return f'To go ahead regardless, annotate {subject} with {names.ALLOW_DELETE}="<reason>".'
