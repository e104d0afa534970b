"""Discovers which kinds the API server serves."""

from webhook.cluster.api import JSON, Api
from webhook.cluster.errors import ClusterError
from webhook.graph import refs
from webhook.graph.fields import items, text, texts
from webhook.graph.refs import ApiKind, group_kind

# The kinds that pruneguard itself writes. Every supported cluster serves them at these versions.
NAMESPACES = ApiKind(refs.NAMESPACE, "v1", "namespaces", False)
SECRETS = ApiKind(refs.SECRET, "v1", "secrets", True)
CONFIG_MAPS = ApiKind(refs.CONFIG_MAP, "v1", "configmaps", True)
EVENTS = ApiKind("Event", "v1", "events", True)
DEPLOYMENTS = ApiKind("Deployment.apps", "v1", "deployments", True)
LEASES = ApiKind(refs.LEASE, "v1", "leases", True)
VALIDATING_WEBHOOKS = ApiKind(refs.VALIDATING_WEBHOOKS, "v1", "validatingwebhookconfigurations", False)
MUTATING_WEBHOOKS = ApiKind(refs.MUTATING_WEBHOOKS, "v1", "mutatingwebhookconfigurations", False)

_AGGREGATED = f"{JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,{JSON}"


async def discover(api: Api) -> list[ApiKind]:
    """Every kind that can be listed, watched and deleted, at its preferred version; the core group first."""
    found: dict[str, ApiKind] = {}
    for root in ("/api", "/apis"):
        document = await api.request("GET", root, accept=_AGGREGATED)
        if text(document, "kind") != "APIGroupDiscoveryList":
            raise ClusterError(
                f"{api.credentials.host} is not a Kubernetes API server of version 1.30 or later"
            )
        for group in items(document, "items"):
            for version in items(group, "versions"):
                for resource in items(version, "resources"):
                    kind = group_kind(text(group, "metadata", "name"), text(resource, "responseKind", "kind"))
                    if kind not in found and {"list", "watch", "delete"} <= set(texts(resource, "verbs")):
                        found[kind] = ApiKind(
                            kind,
                            text(version, "version"),
                            text(resource, "resource"),
                            text(resource, "scope") == "Namespaced",
                            texts(resource, "shortNames"),
                            texts(resource, "categories"),
                        )
    return list(found.values())
