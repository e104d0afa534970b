"""Deletions that hang on an API or a webhook whose backend has gone."""

from collections.abc import Iterator

from webhook.deployers.lookup import delete_command
from webhook.diagnosis.causes import Cause, Code
from webhook.diagnosis.symptoms import Symptoms
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.graph.node import LinkType, Node, Outage
from webhook.graph.refs import API_SERVICE, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Ref
from webhook.needs.view import View


def dead_apis(view: View, namespaces: tuple[Ref, ...]) -> Iterator[Cause]:
    """One cause for each unavailable APIService, if any of the stuck objects are `namespaces`."""
    return (cause._replace(objects=namespaces) for cause in unavailable_apis(view) if namespaces)


def unavailable_apis(view: View) -> Iterator[Cause]:
    """One cause for each unavailable APIService, with that as its object."""
    for api in view.graph.of_kind(API_SERVICE):
        if isinstance(api.details, Outage):
            yield Cause(
                Code.API_UNAVAILABLE,
                (api.ref,),
                f"{api.ref} is unavailable ({api.details.message}). "
                "No Namespace finishes terminating while an API cannot be listed.",
                backend_repairs(view, api, api.targets(LinkType.NEEDS)),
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
                    backend_repairs(view, registration, [service]),
                )


def backend_repairs(view: View, registration: Node, services: list[Ref]) -> tuple[Repair, ...]:
    backend = f"{services[0]} and the workload behind it" if services else "its server"
    return (
        Repair(f"Bring back {backend}."),
        Repair(
            "If that was removed for good, delete its registration too.",
            (delete_command(view.graph, registration.ref),),
            destructive=True,
        ),
    )
