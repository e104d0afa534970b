"""What a deferred delete meant when the user sent it, and what has changed since."""

from collections.abc import Iterator

from webhook.cleanup.claims import claimants_of, is_terminating_or_deferred, workloads_using
from webhook.cleanup.removal import Result, Status
from webhook.formatting.text import listing
from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.modes import mode_of
from webhook.graph.names import Mode
from webhook.graph.node import LinkType, Node
from webhook.graph.records import Cancellation, Deferral
from webhook.graph.refs import Ref
from webhook.graph.releases import release_of
from webhook.needs.ancestry import Ancestry
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.holds import leading_holds
from webhook.policy.verdict import Verdict

MAX_CONTENTS = 5000  # a ConfigMap holds 1 MiB
# Kubernetes puts these in every namespace, and puts them back when they are deleted.
_IN_EVERY_NAMESPACE = {(refs.ACCOUNT, "default"), (refs.CONFIG_MAP, "kube-root-ca.crt")}


def deferral_for(verdict: Verdict, user: str, propagation: str, limit_seconds: float) -> Deferral:
    """The record of a delete whose verdict is `defer`."""
    view, root, release = verdict.needs.view, verdict.root, verdict.uninstall
    assert release
    assert root.release
    return Deferral(
        target=root.ref,
        uid=root.uid,
        owner=root.release,
        release=release.ref,
        release_uid=release.uid,
        release_version=release.version,
        user=user,
        at=view.now,
        blockers=tuple(hold.dependent.ref for hold in leading_holds(verdict.holds)),
        kinds=kinds_of(verdict),
        propagation=propagation,
        limit_seconds=limit_seconds,
        enforced=mode_of(view.graph, root) is Mode.ENFORCE,
        claimants=tuple(claimants_of(view.graph, root)),
        contents=contents_of(verdict),
    )


def kinds_of(verdict: Verdict) -> tuple[str, ...]:
    """The kinds of a refused delete's dependents, and of all that their needs run through."""
    return tuple(sorted({edge.source.ref.kind for hold in verdict.holds for edge in hold.need.edges}))


def contents_of(verdict: Verdict) -> tuple[str, ...] | None:
    """The UIDs of what a delete takes with it. None if they are too many to store."""
    taken = [node.uid for node in verdict.cascade.nodes.values() if node is not verdict.root]
    return tuple(taken) if len(taken) <= MAX_CONTENTS else None


def change_since(view: View, deferral: Deferral, node: Node) -> Result | None:
    """What has happened since the delete was deferred that makes the object, or its contents, wanted."""
    graph = view.graph
    release = graph.get(deferral.release)
    is_reinstalled = release is not None and (release.uid != deferral.release_uid or not release.deleting)
    if release and is_reinstalled and release.deleting:  # if it still wants the delete, it defers it afresh
        return Result(Status.WAITING, f"{release.ref} is being uninstalled once more")
    if is_reinstalled and is_listed(graph, deferral.release, node.ref):
        return Result(Status.ADOPTED, f"{deferral.release} is installed again, and lists it")
    if node.release != deferral.owner:
        return Result(Status.ADOPTED, f"it belongs to {node.release or 'no release'} now")
    if staying := new_claimants(graph, deferral, node):
        return Result(Status.ADOPTED, f"{listing(staying)} manages it now")
    cascade = Cascade(view, node, orphan=deferral.propagation == "Orphan")
    if taken := sorted(set(newcomers(graph, deferral, cascade))):
        return Result(Status.OCCUPIED, f"it would now take {listing(taken)} with it")
    if result := _harm_to_what_stays(view, deferral, cascade):
        return result
    # The new release may use the object in a way that the graph does not show, so it is not deleted.
    unlisted = Result(Status.UNLISTED, f"{deferral.release} is installed again, though without it")
    return unlisted if is_reinstalled else None


def is_listed(graph: Graph, release: Ref, ref: Ref) -> bool:
    """Whether the release is installed, and its release record has been read and lists the object."""
    node, contents = graph.get(release), graph.release_contents.get(release)
    return bool(node and contents and contents.uid == node.uid and ref in contents.members | contents.kept)


def _harm_to_what_stays(view: View, deferral: Deferral, cascade: Cascade) -> Result | None:
    graph, node = view.graph, cascade.root
    for kept, outcome in _given_up_since(graph, deferral):
        has_expired = outcome == Status.ABANDONED
        if kept.ref in cascade and kept.ref != node.ref:
            status = Status.ABANDONED if has_expired else Status.OCCUPIED
            return Result(status, f"it would take {kept.ref}, which stays")
        if _uses(view, kept, node.ref):
            status = Status.ABANDONED if has_expired else Status.ADOPTED
            return Result(status, f"{kept.ref} stays, and uses it")
    ancestry = Ancestry(view)
    if users := [one.ref for one in workloads_using(graph, node) if not ancestry.will_be_deleted(one)]:
        return Result(Status.ADOPTED, f"{listing(users)} stays, and uses it")
    return None


def new_claimants(graph: Graph, deferral: Deferral, node: Node) -> list[Ref]:
    """The owners and deployers that have taken the object up since its delete was sent."""
    return [ref for ref in claimants_of(graph, node) if _wants_it(graph, deferral, ref)]


def _wants_it(graph: Graph, deferral: Deferral, claimant: Ref) -> bool:
    """An owner that the object had already does not count, as the user deleted it despite that one."""
    node = graph.get(claimant)
    is_deployer = node is not None and bool(node.inventories)
    return (is_deployer or claimant not in deferral.claimants) and not is_terminating_or_deferred(
        graph, claimant
    )


def _given_up_since(graph: Graph, deferral: Deferral) -> Iterator[tuple[Node, str]]:
    """The release's objects that stay because their delete was given up, each with that outcome."""
    for cancellation in graph.records.all(Cancellation):
        node = graph.get(cancellation.target)
        was_deferred = bool(cancellation.propagation) and cancellation.at >= deferral.at
        is_related = was_deferred and cancellation.release == deferral.release
        if (
            is_related
            and node
            and node.uid == cancellation.uid
            and not is_terminating_or_deferred(graph, node.ref)
        ):
            yield node, cancellation.outcome


def _uses(view: View, user: Node, target: Ref) -> bool:
    """Whether an object works with the target, directly or through others: its account's role, say."""
    needs, seen, queue = Needs(view), {user.ref}, [user]
    for node in queue:
        further = needs.uses(node).keys() - seen
        if target in further and target != user.ref:
            return True
        seen |= further
        # A Service leads on to every workload behind it, which its other users do not depend on.
        queue += view.find(ref for ref in further if ref.kind != refs.SERVICE)
    return False


def newcomers(graph: Graph, deferral: Deferral, cascade: Cascade) -> Iterator[Ref]:
    """What the delete would take that came later, or that someone has since taken over."""
    before = None if deferral.contents is None else frozenset(deferral.contents)
    for ref, node in cascade.nodes.items():
        if node is cascade.root or node.deleting or (ref.kind, ref.name) in _IN_EVERY_NAMESPACE:
            continue
        # A Deployment's controller copies Helm's annotations to its ReplicaSets, where they mean nothing.
        member_of = None if node.owners else release_of(graph, node)
        release = next(iter(graph.find(node.targets(LinkType.RECORDS))), member_of)
        changed = node.version > deferral.release_version
        is_new = changed if before is None else node.uid not in before
        outside = [one for one in claimants_of(graph, node) if one not in cascade]
        is_wanted = changed and any(_still_claims(graph, node, one) for one in outside)
        if release and not release.deleting and release.version > deferral.release_version:
            yield release.ref
        elif is_wanted or (is_new and not _comes_with_teardown(node, deferral)):
            yield ref


def _still_claims(graph: Graph, node: Node, claimant: Ref) -> bool:
    """A deployer's labels count although the graph lacks the deployer: it may have been created just now."""
    may_exist = graph.get(claimant) is not None or claimant in node.targets(LinkType.TRACKED_BY)
    return may_exist and not is_terminating_or_deferred(graph, claimant)


def _comes_with_teardown(node: Node, deferral: Deferral) -> bool:
    """Controllers go on replacing what they own, and the uninstall creates its post-delete hooks."""
    is_own_hook = node.stamped and node.release == deferral.release
    return bool(node.owners) or is_own_hook or deferral.release in node.targets(LinkType.RECORDS)
