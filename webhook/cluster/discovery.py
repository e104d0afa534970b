"""Discovers which kinds the API server serves."""

from webhook.cluster.api import JSON, Api
from webhook.cluster.errors import ApiError, ClusterError
from webhook.graph import refs
from webhook.graph.fields import items, text, texts
from webhook.graph.graph import Graph
from webhook.graph.node import Node
from webhook.graph.refs import ApiKind, Ref, group_kind

# The kinds that pruneguard itself writes. Every supported cluster serves them at these versions.
NAMESPACES = ApiKind(refs.NAMESPACE, "v1", "namespaces", False, ("ns",))
SECRETS = ApiKind(refs.SECRET, "v1", "secrets", True)
CONFIG_MAPS = ApiKind(refs.CONFIG_MAP, "v1", "configmaps", True)
EVENTS = ApiKind("Event", "v1", "events", True)
PODS = ApiKind(refs.POD, "v1", "pods", True)
CLAIMS = ApiKind(refs.CLAIM, "v1", "persistentvolumeclaims", True, ("pvc",))
VOLUMES = ApiKind(refs.VOLUME, "v1", "persistentvolumes", False, ("pv",))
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


def api_service_of(kind: ApiKind) -> Ref:
    """The APIService through which the API server serves a kind."""
    return Ref(refs.API_SERVICE, "", f"{kind.version}.{kind.group}")


def is_aggregated(node: Node | None) -> bool:
    """Whether the node is an APIService that another server answers for."""
    is_api_service = node is not None and node.ref.kind == refs.API_SERVICE
    return bool(is_api_service and node and any(link.target.kind == refs.SERVICE for link in node.links))


def is_extension(graph: Graph, kind: str) -> bool:
    """Whether a CRD or an aggregated API defines the kind, so that it can fail while the rest work."""
    served = graph.kinds[kind]
    is_defined = graph.get(served.crd) is not None or is_aggregated(graph.get(api_service_of(served)))
    return is_defined or not refs.is_kubernetes_kind(kind)


def is_unserved(graph: Graph, kind: str, error: ClusterError) -> bool:
    """Whether a list has failed because the kind's CRD is just coming or going, and so has no instances.

    An aggregated API's "not found" says nothing of its objects: its backend may be starting, or misrouted.
    """
    if not (isinstance(error, ApiError) and error.code == 404):
        return False
    served = graph.kinds.get(kind)
    return not served or (is_extension(graph, kind) and not is_aggregated(graph.get(api_service_of(served))))
