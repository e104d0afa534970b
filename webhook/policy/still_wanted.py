"""Still wanted: a prune or an upgrade does not take what something that stays has declared.

That is a Namespace with objects that are still deployed, a CRD with instances, or a claim that a workload
mounts or another root lists. Git contradicts itself then, so it takes no `protect` label to refuse the
delete. Whoever deletes a CRD, it takes neither another root's instances nor irreplaceable ones. And a
postponed delete, whoever sent it, takes no Namespace with another root's objects.

The refusal has no time limit, since the delete cannot be undone. It ends once nothing wants the object.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache

from webhook.deployers.helm.releases import lists
from webhook.deployers.lookup import deployer_for, is_api_object, roots_of
from webhook.graph.finalizers import project_of
from webhook.graph.modes import mode_of, opted_in
from webhook.graph.names import Mode
from webhook.graph.node import Flag, LinkType, Node
from webhook.graph.records import Deferral
from webhook.graph.refs import CLAIM, CRD, NAMESPACE, ApiKind, namespace_ref
from webhook.needs.cascade import Cascade, contents
from webhook.needs.controllers.authors import Authors
from webhook.needs.index import Needs
from webhook.needs.losses import label_of, losses_in
from webhook.policy.confirmations import Confirmations
from webhook.policy.delays.finalizers_first import has_unknown_finalizer
from webhook.policy.findings import Finding, Wanted
from webhook.policy.handover.peers import is_leaving
from webhook.policy.handover.uninstalls import likely_adopter
from webhook.policy.handover.waits import prune_of
from webhook.policy.verdict import Case

CAN_BE_WANTED = frozenset({NAMESPACE, CRD, CLAIM})


class Occasion(Enum):
    """Why an object is deleted."""

    PRUNE = auto()  # a root that stays has dropped it
    REPLACEMENT = auto()  # Flux's `force` is going to create it again, and then all that the root lists
    POSTPONED = auto()  # an uninstall or a root's deletion has sent the delete, and it has had to wait
    OTHER = auto()


_BY_COMMIT = (Occasion.PRUNE, Occasion.REPLACEMENT)
_KINDS = {Occasion.OTHER: {CRD}, Occasion.POSTPONED: {CRD, NAMESPACE}}


def keep_what_is_wanted(case: Case, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Adds one finding for each root that still wants something which the delete takes."""
    yield from findings
    root, pruner, seen = case.root, case.pruner, set()
    if root.deleting or root.marks.hook or Flag.MOVED in root.flags:
        return
    for wanted in wanted_in(case.needs, case.cascade, _occasion(case, pruner), pruner):
        if (key := (wanted.root, wanted.mode, wanted.blocks)) not in seen:
            seen.add(key)
            yield wanted


def _occasion(case: Case, pruner: Node | None) -> Occasion:
    view, root, user = case.needs.view, case.root, case.user
    if pruner and root.ref.kind == CLAIM and pruner.inventories and user:
        # Under `force`, a deployer deletes a claim in order to create it again.
        is_prune = deployer_for(pruner.ref).is_pruning(view.graph, pruner, root, user)
        return Occasion.PRUNE if is_prune else Occasion.OTHER
    # The first such delete looks like a prune, and is refused. Flux's failure then names the CRD.
    if pruner and root.ref.kind == CRD and pruner.rollout and pruner.rollout.is_replacing(root.ref):
        return Occasion.REPLACEMENT
    if pruner or case.may_be_upgrade:
        return Occasion.PRUNE
    pending = view.graph.records.pending(root.uid)
    # Only the leader sends a deferred delete, and its check enforces all.
    is_deferred = view.graph.records.get(Deferral, root.uid) and (view.enforce_all or not user)
    return Occasion.POSTPONED if is_deferred or (pending and user in ("", pending.user)) else Occasion.OTHER


def wanted_in(
    needs: Needs, cascade: Cascade, occasion: Occasion, pruner: Node | None = None
) -> Iterator[Wanted]:
    """A finding for each opted-in object that stays, and rests on something in the cascade."""
    view, kinds = needs.view, _KINDS.get(occasion, CAN_BE_WANTED)
    taken = [node for ref, node in cascade.nodes.items() if ref.kind in kinds and not node.deleting]
    if not taken:
        return
    wishes, confirmations = _Wishes(needs, cascade, pruner, occasion), Confirmations(needs, cascade)
    for node in taken:
        for by, root, reason in wishes.on(node):
            # If a root wants the claim itself, the claim's mode counts: Flux's namespace often has none.
            mode = Mode.ENFORCE if view.enforce_all else mode_of(view.graph, node if by is root else by)
            if mode and opted_in(mode):
                override = confirmations.of(node) or confirmations.of(by if by.ref in cascade else node)
                chain = cascade.path(node.ref)
                yield Wanted(chain=chain, reason=reason, mode=mode, override=override, by=by, root=root)


class _Wishes:
    """Finds who wants the objects of one cascade."""

    def __init__(self, needs: Needs, cascade: Cascade, pruner: Node | None, occasion: Occasion) -> None:
        self._needs, self._view, self._graph = needs, needs.view, needs.view.graph
        self._cascade, self._pruner, self._occasion = cascade, pruner, occasion
        self._stays, self._has_left_git = cache(self._root_stays), cache(self._namespace_has_left_git)
        goes = cache(lambda workload: workload.ref in cascade or self._goes(workload))
        self._authors = Authors(needs.view, needs.edges.finalizers, goes)

    def on(self, node: Node) -> Iterator[tuple[Node, Node | None, str]]:
        """Each object that rests on this one, with the root that lists it, and the reason in words."""
        if node.ref.kind == CLAIM:
            for user in (
                self._view.linked(LinkType.STORES_IN, node.ref) if label_of(node) is not False else ()
            ):
                if self._keeps_mounting(user, node):
                    yield user, next(iter(self._listing(user)), None), "that workload still mounts"
            # Helm's upgrade deletes what has left the chart, whoever has taken it over.
            release = self._pruner if self._pruner and not is_api_object(self._pruner.ref) else None
            if release and (root := likely_adopter(self._needs, node, release)):
                yield root, root, "that deployer lists, or may be applying"
            return
        if self._occasion not in _BY_COMMIT and self._has_uninstaller(node):
            return
        # What deploys a CRD puts its own instances back after a delete by hand, or a replacement.
        own = [] if self._occasion is Occasion.PRUNE else self._listing(node)
        for inside in contents(self._view, node):
            listing = self._listing(inside)
            if not (listing or node.ref.kind == CRD) or label_of(inside) is False or self._goes(inside):
                continue
            if root := next((one for one in listing if one not in own and self._stays(one)), None):
                yield inside, root, f"takes along an object that {root.ref} still lists"
            elif node.ref.kind == CRD and (why := self._why_lost(node, inside, listing)):
                yield inside, None, f"takes along an instance that {why}"

    def _keeps_mounting(self, workload: Node, claim: Node) -> bool:
        """Whether a workload that mounts the claim stays, and is not meant to lose it."""
        cascade = self._cascade
        # To stop a workload and drop its claim is how Git empties a disk. A chart drops one that it is told
        # exists already, and that is often done with the workload stopped.
        if workload.ref in cascade or self._goes(workload) or (workload.has_finished and not claim.release):
            return False
        roots = self._listing(workload)
        is_declared = any(is_api_object(one.ref) or self._needs.ancestry.listed_by(one) for one in roots)
        if is_declared or workload.owners or claim is cascade.root:
            return True
        # An installer of an unknown kind removes its workloads only once the refused root has been deleted.
        return not any(has_unknown_finalizer(self._view, one) for one in cascade.nodes.values())

    def _why_lost(self, crd: Node, instance: Node, listing: list[Node]) -> str:
        """Why an instance that no other root wants must not go with its CRD, or ""."""
        if any(loss.protected is None for loss in losses_in(self._view, {instance.ref: instance})):
            return "cannot be brought back"
        is_by_commit = self._occasion in _BY_COMMIT and crd is self._cascade.root
        if not is_by_commit or listing or instance.owners or instance.marks.hook:
            return ""
        if self._has_left_git(instance.ref.namespace):
            return ""
        if not self._authors.is_made_by_operator(instance):
            return "nobody has removed"
        is_used = self._occasion is Occasion.PRUNE and self._authors.has_staying_maker(instance)
        return "an operator which stays has made" if is_used else ""

    def _namespace_has_left_git(self, name: str) -> bool:
        """Whether the Namespace has a pending prune, and that does not wait to see if it is only moving."""
        namespace = self._graph.get(namespace_ref(name))
        if not (namespace and (pending := self._graph.records.pending(namespace.uid))):
            return False
        prune = prune_of(self._needs, Cascade(self._view, namespace), pending.user)
        return not (prune and prune.wait())

    def _listing(self, node: Node) -> list[Node]:
        """The roots that have deployed the object."""
        if node.release is None and node.ref not in self._graph.listed_by.entries:
            return []
        roots = self._view.present(roots_of(self._graph, node))
        return [one for one in roots if is_api_object(one.ref) or not node.marks.hook]

    def _goes(self, node: Node) -> bool:
        """Whether the object has been removed itself, or something above it has, apart from this delete."""
        graph, cascade, path = self._graph, self._cascade, self._needs.ancestry.deletion_path(node)
        is_going = path is not None and not any(one.node.ref in cascade for one in path)
        if is_going or graph.records.pending(node.uid):
            return True
        if Flag.MOVED in node.flags or any(owner.ref in cascade for owner in graph.owners(node)):
            return True
        listing = self._listing(node)
        return bool(listing) and all(self._removes(root, node) for root in listing)

    def _removes(self, root: Node, node: Node) -> bool:
        graph, deployer = self._graph, deployer_for(root.ref)
        if deployer.has_dropped(graph, root, node) or not (
            is_api_object(root.ref) or lists(graph, root, node)
        ):
            return True
        return not self._stays(root) and deployer.deletes(graph, root, node)

    def _root_stays(self, root: Node) -> bool:
        """A release that nothing installs goes with the Namespace of its record, unless it drops that."""
        cascade = self._cascade
        if root.ref in cascade or is_leaving(self._needs, root):
            return False
        if is_api_object(root.ref) or root is self._pruner:
            return True
        installers = self._needs.ancestry.listed_by(root)
        return (
            any(map(self._stays, installers))
            if installers
            else namespace_ref(root.ref.namespace) not in cascade
        )

    def _has_uninstaller(self, crd: Node) -> bool:
        """Whether a command such as `flux uninstall` deletes the CRD, and means its instances to go."""
        project = project_of(crd.details.group) if isinstance(crd.details, ApiKind) else ""
        rules = (rule for rule in self._view.catalog.controllers if rule.uninstall)
        return any(project_of(pattern) == project for rule in rules for pattern in rule.kinds)
