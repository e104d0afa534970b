"""Whether an operator has made a custom resource that has no owner, and whether that operator stays.

Flux prunes an operator's Deployment and RBAC before its CRDs. So by then only the field managers may be left
to tell the operator's own objects from those that a person has made. In doubt, an object is a person's.
"""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache

from webhook.graph.finalizers import mentions, project_of
from webhook.graph.node import Author, Node
from webhook.graph.rbac import allows
from webhook.graph.refs import ApiKind
from webhook.needs.controllers.inference import is_common_manager, manager_sign
from webhook.needs.controllers.owners import own_grants
from webhook.needs.finalizers import Finalizers
from webhook.needs.view import View

_OPERATOR_WORDS = ("manager", "controller", "operator")


class Authors:
    """Judges the authors of instances. `goes` says whether a workload is being removed."""

    def __init__(self, view: View, finalizers: Finalizers, goes: Callable[[Node], bool]) -> None:
        self._view, self._finalizers, self._goes = view, finalizers, goes
        self._workloads_of = cache(self._find_workloads)

    def is_made_by_operator(self, node: Node) -> bool:
        kind = self._view.graph.kinds[node.ref.kind]
        return bool(node.authors) and all(self._is_operator(kind, one) for one in node.authors)

    def has_staying_maker(self, node: Node) -> bool:
        """Whether a workload that stays may have made the object."""
        kind = self._view.graph.kinds[node.ref.kind]
        return not all(self._goes(one) for author in node.authors for one in self._workloads_of(kind, author))

    def _is_operator(self, kind: ApiKind, author: Author) -> bool:
        manager = author.manager
        if any(fnmatchcase(manager, pattern) for pattern in self._view.catalog.appliers):
            return False
        return (
            author.writes_status
            or any(mentions(manager, word) for word in (*_OPERATOR_WORDS, project_of(kind.group)))
            or any(manager_sign(one, manager) for one in self._workloads_of(kind, author))
        )

    def _find_workloads(self, kind: ApiKind, author: Author) -> list[Node]:
        """Those that may update and create the kind. A wildcard counts only with the author's name."""
        found, is_specific = [], not is_common_manager(author.manager)
        for workload in (one.workload for one in self._finalizers.candidates.of_kind(kind)):
            rules = [rule for grant in own_grants(self._finalizers, workload) for rule in grant.rules]
            if not (is_specific and manager_sign(workload, author.manager)):
                rules = [rule for rule in rules if kind.group in rule.groups]
            if allows(rules, "create", kind.group, kind.plural):
                found.append(workload)
        return found
