"""Which Application an object belongs to, and whether a request comes from Argo CD."""

from webhook.deployers.base import is_kubernetes_controller
from webhook.graph.grants import grants, rules_in
from webhook.graph.graph import Graph
from webhook.graph.node import LinkType, Node
from webhook.graph.rbac import allows
from webhook.graph.refs import Ref
from webhook.graph.syncs import APPLICATION
from webhook.profiles.core import account_named

TRACKING_ID = "argocd.argoproj.io/tracking-id"
_SET_CONTROLLER = "applicationset-controller"


def is_argo_cd(graph: Graph, user: str) -> bool:
    """Whether the user is the application controller: under its own account, or its identity on a spoke."""
    return is_named_like_argo_cd(user) and not _may_be_tenant(graph, user)


def is_named_like_argo_cd(user: str) -> bool:
    """False for `argocd-server`, from which a person's delete in the web interface comes."""
    name = user.rpartition(":")[2] if account_named(user) else user.lower()
    is_named = "argocd" in name.replace("-", "") or name.endswith("application-controller")
    return is_named and not name.endswith(("-server", _SET_CONTROLLER))


def is_set_controller(graph: Graph, user: str) -> bool:
    return user.endswith(_SET_CONTROLLER) and not _may_be_tenant(graph, user)


def _may_be_tenant(graph: Graph, user: str) -> bool:
    """Whether the user is a ServiceAccount that a tenant may have created, under any name.

    Argo CD's are in its own namespace or, on a spoke, in kube-system. Elsewhere one counts only if it may
    list everything in the cluster.
    """
    account = account_named(user)
    if account is None or account.namespace == "kube-system":
        return False
    homes = (one.sync.controller_namespace for one in graph.of_kind(APPLICATION) if one.sync)
    return not (account.namespace in homes or allows(rules_in(grants(graph, account), ""), "list", "*", "*"))


def may_be_argo_cd(user: str) -> bool:
    """Also true for any account that an AppProject could have Argo CD impersonate."""
    is_account = account_named(user) is not None and not is_kubernetes_controller(user)
    return is_account or is_named_like_argo_cd(user)


def applications_listing(graph: Graph, node: Node) -> list[Node]:
    return graph.find(sorted(ref for ref in graph.listed_by.get(node.ref) if ref.kind == APPLICATION))


def annotated_application(node: Node) -> Ref | None:
    """The Application in the tracking annotation. That leaves out the namespace if it is Argo CD's own."""
    claims = (link for link in node.links if link.relation.link_type is LinkType.CLAIMED_BY)
    return next((link.target for link in claims if not link.relation.guessed), None)


def is_own(graph: Graph, application: Ref, node: Node) -> bool:
    """Whether Argo CD takes a listed object for the Application's own. It never does if that has an owner.

    The tracking annotation settles it. A label may as well come from a chart, so it counts against the
    Application only if it names another that lists the object.
    """
    if node.owners or node.ref == application:
        return False
    claims = node.targets(LinkType.CLAIMED_BY)
    if annotated_application(node) or any(_names(claim, application) for claim in claims):
        return any(_names(claim, application) for claim in claims)
    return not any(_names(claim, other) for claim in claims for other in graph.listed_by.get(node.ref))


def tracking_applications(graph: Graph, node: Node) -> list[Node]:
    """The Applications for this cluster that the object's tracking annotation or label names."""
    claims, annotated = node.targets(LinkType.CLAIMED_BY), annotated_application(node)
    named = [one for one in applications_listing(graph, node) if any(_names(ref, one.ref) for ref in claims)]
    if named or annotated is None:
        return named
    return [one for one in graph.of_kind(APPLICATION) if one.inventories and _names(annotated, one.ref)]


def remote_application(graph: Graph, node: Node, user: str) -> Ref | None:
    """The Application in another cluster for which this user deletes the object, if that is so."""
    annotated = annotated_application(node) if is_argo_cd(graph, user) else None
    return None if annotated is None or tracking_applications(graph, node) else annotated


def _names(claim: Ref, application: Ref) -> bool:
    return claim in (application, application._replace(namespace=""))
