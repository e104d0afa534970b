"""The APIServices, admission webhooks and conversion webhooks whose backend does not answer."""

from collections.abc import Container, Iterator

from webhook.diagnosis.backends import backend_repairs, unavailable_apis
from webhook.diagnosis.causes import Cause, Code
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.refs import CRD, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Ref
from webhook.needs.view import View

# What it means that a webhook gets no answer, by its link to the Service. The worst comes first.
_EFFECTS = {
    LinkType.NEEDS: "It fails closed, so every request that it matches fails.",
    LinkType.CONVERTS: "Its objects cannot be converted, which can keep any Namespace from terminating.",
    LinkType.CALLS: "It fails open, so the requests that it matches go unchecked.",
}


def webhook_calls(graph: Graph) -> Iterator[tuple[Node, LinkType, Ref]]:
    """Each webhook configuration or CRD, with the type of its link to a Service, and that Service."""
    callers = [node for kind in (VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS, CRD) for node in graph.of_kind(kind)]
    seen: set[tuple[Ref, Ref]] = set()
    for link_type in _EFFECTS:
        for caller in callers:
            for service in caller.targets(link_type):
                if (caller.ref, service) not in seen:
                    seen.add((caller.ref, service))
                    yield caller, link_type, service


def dead_backends(view: View, unready: Container[Ref]) -> Iterator[Cause]:
    """The APIServices first, then the webhooks. `unready` are the Services that select no ready Pod."""
    yield from unavailable_apis(view)
    for caller, link_type, service in webhook_calls(view.graph):
        if service in unready or view.is_missing(service):
            state = "has no ready Pod" if service in unready else "does not exist"
            message = f"{caller.ref} calls {service}, which {state}. {_EFFECTS[link_type]}"
            repairs = backend_repairs(view, caller, [service])
            # Deleting a CRD would delete its objects, so that is never advised.
            yield Cause(
                Code.WEBHOOK_UNAVAILABLE,
                (caller.ref, service),
                message,
                repairs[:1] if caller.ref.kind == CRD else repairs,
            )
