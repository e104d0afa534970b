"""Puts together all that a scan finds in one graph."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace

from webhook.diagnosis.backends import dead_backends
from webhook.diagnosis.causes import Cause
from webhook.diagnosis.scan.finalizers import Attribution, attributions
from webhook.diagnosis.scan.opt_in import Exposure, OptIn, opt_ins
from webhook.diagnosis.scan.roots import Risk, risks
from webhook.diagnosis.scan.stuck import stuck_now
from webhook.diagnosis.stranded import would_hang
from webhook.diagnosis.symptoms import Symptoms
from webhook.graph.refs import VALIDATING_WEBHOOKS, Ref, namespace_ref
from webhook.needs.index import Needs
from webhook.needs.view import View


@dataclass(frozen=True)
class Scan:
    """What is stuck or at risk. Each list has the worst first."""

    stuck: list[Cause]
    dead_backends: list[Cause]
    would_hang: list[Cause]
    risks: list[Risk]
    finalizers: list[Attribution]
    opt_ins: list[OptIn]
    exposure: Exposure

    @property
    def has_findings(self) -> bool:
        """Whether to exit with 1. A possible loss does not count: every Namespace with a volume has one."""
        strands = (self.exposure.is_exposed(risk, one) for risk in self.risks for one in risk.strands)
        return bool(self.stuck or self.dead_backends or self.would_hang) or any(strands)


def is_about(namespace: str | None, *refs: Ref) -> bool:
    """Whether one of the objects is that namespace or is in it. With no namespace, all are."""
    return not namespace or any(ref.namespace == namespace or ref == namespace_ref(namespace) for ref in refs)


def scan(
    view: View,
    symptoms: Symptoms,
    unready: Container[Ref] = (),
    only: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Scan:
    """Scan the graph, or what concerns the namespace `only`.

    `unready` are the Services that select no ready Pod. `progress` is told how many roots are done, and how
    many there are.
    """
    graph, needs = view.graph, Needs(replace(view, enforce_all=True))
    dead = list(dead_backends(view, unready))
    is_down = any(ref.namespace == view.own_namespace for cause in dead for ref in cause.objects)
    # A user who may not see the webhook's registration is not told that enforced namespaces are exposed.
    is_registered = symptoms.webhook_registered or VALIDATING_WEBHOOKS in graph.unread
    exposure = Exposure(Needs(view), is_guarding=is_registered and not is_down)
    nodes = graph.in_namespace(only) + graph.find([namespace_ref(only)]) if only else graph.everything()
    at_risk = [risk for one in risks(needs, progress) if (risk := _part_of(one, only))]
    finalizers = (
        one._replace(objects=[ref for ref in one.objects if is_about(only, ref)])
        for one in attributions(needs)
    )
    return Scan(
        # What pruneguard holds now depends on the modes that are really set.
        [cause for cause in stuck_now(Needs(view), symptoms) if is_about(only, *cause.objects)],
        dead,  # a dead backend can stop a deletion in any namespace
        would_hang(needs, nodes, with_doubtful=True),
        at_risk,
        [one for one in finalizers if one.objects],
        opt_ins(graph, exposure, at_risk),
        exposure,
    )


def _part_of(risk: Risk, namespace: str | None) -> Risk | None:
    """All of the risk if its root is in the namespace, and otherwise what it does to that namespace."""
    if is_about(namespace, risk.root):
        return risk
    destroys = [one for one in risk.destroys if one.namespace == namespace]
    strands = [one for one in risk.strands if is_about(namespace, one.dependent.ref, one.provider.ref)]
    return risk._replace(destroys=destroys, strands=strands) if destroys or strands else None
