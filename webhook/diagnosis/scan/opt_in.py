"""Which of the risks nothing guards yet, and the labels that would change that."""

from typing import NamedTuple

from webhook.diagnosis.scan.roots import Risk
from webhook.graph.graph import Graph
from webhook.graph.modes import namespace_mode
from webhook.graph.names import MODE, PROTECT, Mode
from webhook.graph.refs import KUBE_SYSTEM, Ref, namespace_ref
from webhook.needs.index import Needs
from webhook.needs.losses import Loss
from webhook.policy.holds import Hold, mode_of_need
from webhook.policy.protection import modes_of_losses


class OptIn(NamedTuple):
    """The next step for one namespace."""

    namespace: Ref
    labels: tuple[str, ...]  # each as `key=value`
    is_from_git: bool  # a deployer applies the Namespace, and may take a label off again


class Exposure:
    """Tells, by the modes that are really set, what pruneguard would do about each harm in a risk."""

    def __init__(self, needs: Needs, *, is_guarding: bool) -> None:
        self.is_guarding = is_guarding  # pruneguard's webhook is not seen to be missing or down
        self._needs, self._mode_of_loss = needs, modes_of_losses(needs.view)

    def mode_of(self, harm: Hold | Loss) -> Mode | None:
        if isinstance(harm, Hold):
            return mode_of_need(self._needs, harm.need, harm.provider)
        return self._mode_of_loss(harm)

    def is_refused(self, risk: Risk, harm: Hold | Loss) -> bool:
        is_refusable = isinstance(harm, Hold) or harm.node.ref in risk.refusable
        return self.is_guarding and is_refusable and self.mode_of(harm) is Mode.ENFORCE

    def is_exposed(self, risk: Risk, harm: Hold | Loss) -> bool:
        """Whether pruneguard would let it happen. False in the mode `off`, which accepts the risk."""
        return self.mode_of(harm) is not Mode.OFF and not self.is_refused(risk, harm)


def opt_ins(graph: Graph, exposure: Exposure, risks: list[Risk]) -> list[OptIn]:
    """The namespaces to label: those with no mode first, and those with more at risk before the others."""
    at_risk: dict[str, set[Ref]] = {}
    unprotected = set()
    for risk in risks:
        for hold in risk.strands:
            if exposure.mode_of(hold) in (None, Mode.AUDIT):
                places = (*(edge.source for edge in hold.need.edges), hold.provider)
                deciding = next(filter(None, (node.ref.namespace for node in places)), "")
                at_risk.setdefault(deciding, set()).add(hold.dependent.ref)
        for loss in risk.destroys:
            mode = exposure.mode_of(loss)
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
