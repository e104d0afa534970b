"""Which of the risks nothing guards yet, and the labels that would change that."""

from typing import NamedTuple

from webhook.diagnosis.scan.roots import Destruction, Risk, Stranding
from webhook.graph.graph import Graph
from webhook.graph.modes import namespace_mode
from webhook.graph.names import MODE, PROTECT, Mode
from webhook.graph.refs import KUBE_SYSTEM, Ref, namespace_ref


class OptIn(NamedTuple):
    """The next step for one namespace."""

    namespace: Ref
    labels: tuple[str, ...]  # each as `key=value`
    is_from_git: bool  # a deployer applies the Namespace, and may take a label off again


def is_exposed(one: Stranding | Destruction, *, is_guarding: bool) -> bool:
    """Whether pruneguard would let this harm happen. False in the mode `off`, which accepts the risk.

    `is_guarding` says that the webhook is registered and can answer.
    """
    is_refusable = isinstance(one, Stranding) or one.is_refusable
    return one.mode is not Mode.OFF and not (is_guarding and is_refusable and one.mode is Mode.ENFORCE)


def opt_ins(graph: Graph, risks: list[Risk]) -> list[OptIn]:
    """The namespaces to label: those with no mode first, and those with more at risk before the others."""
    at_risk: dict[str, set[Ref]] = {}
    unprotected = set()
    for risk in risks:
        for one in risk.strands:
            if one.mode in (None, Mode.AUDIT):
                at_risk.setdefault(one.namespace, set()).add(one.dependent)
        for loss, mode, _ in risk.destroys:
            is_settled = mode is Mode.OFF or (loss.protected and mode is Mode.ENFORCE)
            if not is_settled and loss.namespace != KUBE_SYSTEM:  # `protect` has no effect there
                at_risk.setdefault(loss.namespace, set()).add(loss.node.ref)
                unprotected |= set() if loss.protected else {loss.namespace}
    found = []
    for name in sorted(
        at_risk, key=lambda name: (namespace_mode(graph, name) is not None, -len(at_risk[name]), name)
    ):
        node, mode = graph.get(namespace_ref(name)), namespace_mode(graph, name)
        labels = [f"{MODE}={Mode.AUDIT}"] if mode is None else []
        labels += [f"{PROTECT}=true"] if name in unprotected else []
        # `enforce` is advised only when no other label is missing, so that each new one is audited first.
        labels = labels or ([f"{MODE}={Mode.ENFORCE}"] if mode is Mode.AUDIT else [])
        if labels and node is not None and not node.deleting:
            found.append(OptIn(node.ref, tuple(labels), bool(graph.listed_by.get(node.ref))))
    return found
