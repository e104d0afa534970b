"""The APIServices and webhooks whose backend does not answer, and the deletions that hang on them."""

from collections.abc import Container, Iterator

from webhook.deployers.lookup import delete_command
from webhook.diagnosis.causes import Cause, Code
from webhook.diagnosis.symptoms import Symptoms
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node, Outage
from webhook.graph.refs import API_SERVICE, CRD, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Ref
from webhook.needs.view import View

# What it means that a webhook gets no answer, by its link to the Service. The worst comes first.
_EFFECTS = {
    LinkType.NEEDS: "It fails closed, so every request that it matches fails.",
    LinkType.CONVERTS: "Its objects cannot be converted, which can keep any Namespace from terminating.",
    LinkType.CALLS: "It fails open, so the requests that it matches go unchecked.",
}


def unavailable_apis(view: View) -> Iterator[Cause]:
    """One cause for each unavailable APIService, with that as its object."""
    for api in view.graph.of_kind(API_SERVICE):
        if isinstance(api.details, Outage):
            yield Cause(
                Code.API_UNAVAILABLE,
                (api.ref,),
                f"{api.ref} is unavailable ({api.details.message}). "
                "No Namespace finishes terminating while an API cannot be listed.",
                _backend_repairs(view, api, api.targets(LinkType.NEEDS)),
            )


def dead_webhooks(view: View, stuck: list[Node], symptoms: Symptoms) -> Iterator[Cause]:
    """One cause for each fail-closed webhook that a stuck object's conditions complain of.

    The graph does not know which requests a webhook matches, so a condition has to name its Service.
    """
    said = {
        node.ref: " ".join(symptoms.reported[node.ref]) for node in stuck if node.ref in symptoms.reported
    }
    for registration in view.graph.of_kind(VALIDATING_WEBHOOKS) + view.graph.of_kind(MUTATING_WEBHOOKS):
        for service in registration.targets(LinkType.NEEDS):
            host = f"//{service.name}.{service.namespace}.svc"
            if failing := tuple(ref for ref, words in said.items() if host in words):
                yield Cause(
                    Code.WEBHOOK_UNAVAILABLE,
                    failing,
                    f"{registration.ref} fails closed, and {service} does not answer it, "
                    f"so the requests that would finish {listing(failing)} fail.",
                    _backend_repairs(view, registration, [service]),
                )


def _backend_repairs(view: View, registration: Node, services: list[Ref]) -> tuple[Repair, ...]:
    backend = f"{services[0]} and the workload behind it" if services else "its server"
    return (
        Repair(f"Bring back {backend}."),
        Repair(
            "If that was removed for good, delete its registration too.",
            (delete_command(view.graph, registration.ref),),
            destructive=True,
        ),
    )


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
            repairs = _backend_repairs(view, caller, [service])
            # Deleting a CRD would delete its objects, so that is never advised.
            yield Cause(
                Code.WEBHOOK_UNAVAILABLE,
                (caller.ref, service),
                message,
                repairs[:1] if caller.ref.kind == CRD else repairs,
            )
