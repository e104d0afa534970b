"""Which of several instances of an operator works on an object, and which can stand in for each other."""

from webhook.graph.node import Node, Watched, Workload
from webhook.graph.refs import Ref, namespace_ref
from webhook.needs.view import View

# The instances in one group are known to do the same work, so any one of them is enough.
Groups = tuple[tuple[Node, ...], ...]


def watched_by(workload: Node) -> Watched:
    return workload.details.watched if isinstance(workload.details, Workload) else Watched()


def ignores(workload: Node, namespace: str) -> bool:
    """Whether the workload's settings say for certain that it watches only other namespaces."""
    watched = watched_by(workload)
    return watched.is_certain and watched.leaves_out(namespace)


def instances_for(view: View, node: Node, workloads: list[Node]) -> Groups:
    """Of the workloads that may update an object, those that may be working on it, in groups.

    RBAC does not tell: each instance of an operator often has a ClusterRole, and watches one namespace.
    """
    namespace = node.ref.namespace
    found = [one for one in workloads if not ignores(one, namespace)]
    if len(found) < 2:
        return (tuple(found),) if found else ()
    found = [one for one in found if not watched_by(one).leaves_out(namespace)] or found
    release = _release_of(view, node)
    found = [one for one in found if release and _release_of(view, one) == release] or found
    # If one instance of a program names its namespaces, another that names none watches them all.
    scoped = {_settings(one)[0] for one in workloads if watched_by(one).namespaces}
    if not scoped:
        found = [one for one in found if one.ref.namespace == namespace] or found
    groups: dict[tuple[str, int], list[Node]] = {}
    for workload in found:
        program, settings = _settings(workload)
        groups.setdefault((program, 0 if program in scoped else settings), []).append(workload)
    return tuple(map(tuple, groups.values()))


def _settings(workload: Node) -> tuple[str, int]:
    details = workload.details
    return (details.program, details.settings) if isinstance(details, Workload) else ("", 0)


def _release_of(view: View, node: Node) -> Ref | None:
    """The object's Helm release, or else the release that created its Namespace."""
    namespace = view.get(namespace_ref(node.ref.namespace))
    return node.release or (namespace.release if namespace else None)
