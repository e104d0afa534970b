"""The deletions that are stuck now, anywhere in the cluster."""

from collections.abc import Iterator

from webhook.deployers.lookup import deployer_for, is_api_object
from webhook.diagnosis.causes import Cause, Code
from webhook.diagnosis.diagnose import causes_among, objects_involved
from webhook.diagnosis.stranded import is_lasting, is_overdue, with_why_command
from webhook.diagnosis.symptoms import Symptoms
from webhook.graph.node import Node
from webhook.graph.refs import NAMESPACE
from webhook.needs.index import Needs
from webhook.needs.view import View


def stuck_now(needs: Needs, symptoms: Symptoms) -> list[Cause]:
    """Why deletions hang, faults first. One with no known fault counts only once it is overdue."""
    view = needs.view
    deleting = sorted((node for node in view.graph.everything() if node.deleting), key=lambda node: node.ref)
    causes = [
        cause
        for cause in causes_among(needs, objects_involved(view, deleting), symptoms)
        if is_lasting(needs, cause) or any(_has_waited_long(needs, node) for node in view.find(cause.objects))
    ]
    causes += _unexplained(view, deleting, causes)
    return [with_why_command(view, cause) for cause in causes]


def _has_waited_long(needs: Needs, node: Node) -> bool:
    """Whether the object's own deletion is overdue, or that of an object whose cascade has it."""
    path = needs.ancestry.deletion_path(node) or ()
    return any(is_overdue(needs.view, one) for one in (node, *(parent.node for parent in path)))


def _unexplained(view: View, deleting: list[Node], causes: list[Cause]) -> Iterator[Cause]:
    """The overdue Namespaces and the unfinished uninstalls that no cause names."""
    named = {ref for cause in causes for ref in cause.objects}
    namespaces = {ref.namespace for ref in named}
    for node in (node for node in deleting if node.ref not in named):
        if not is_api_object(node.ref):
            state = deployer_for(node.ref).words.state
            message = f"{node.ref} is still {state}. Unless that has only just begun, it has failed."
            yield Cause(Code.UNINSTALL_UNFINISHED, (node.ref,), message, ())
        elif node.ref.kind == NAMESPACE and node.ref.name not in namespaces and is_overdue(view, node):
            minutes = (view.now - node.deleted_at) // 60
            message = f"{node.ref} has been terminating for {minutes:,.0f} minutes."
            yield Cause(Code.FINALIZER_PENDING, (node.ref,), message, ())
