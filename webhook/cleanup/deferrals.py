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
    """The kinds of a refused delete's dependents, and of the objects between those and their providers.

    The delete is carried out later only while all these kinds can be listed.
    """
    return tuple(sorted({edge.source.ref.kind for hold in verdict.holds for edge in hold.need.edges}))


def contents_of(verdict: Verdict) -> tuple[str, ...] | None:
    """The UIDs of what a delete takes with it. None if they are too many to store."""
    taken = [node.uid for node in verdict.cascade.nodes.values() if node is not verdict.root]
    return tuple(taken) if len(taken) <= MAX_CONTENTS else None


def change_since(view: View, deferral: Deferral, node: Node) -> Result | None:
    """Why a deferred delete must not go ahead, given what has happened since. None if it may.

    For example, the release is installed again, or something new has been created in the Namespace to delete.
    """
    graph = view.graph
    release = graph.get(deferral.release)
    is_reinstalled = release is not None and (release.uid != deferral.release_uid or not release.deleting)
    if release and is_reinstalled and release.deleting:  # that uninstall sends its own deletes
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
    if result := _harm_to_remaining_objects(view, deferral, cascade):
        return result
    # The new release may use the object in a way that the graph does not show, so it is not deleted.
    unlisted = Result(Status.UNLISTED, f"{deferral.release} is installed again, though without it")
    return unlisted if is_reinstalled else None


def is_listed(graph: Graph, release: Ref, ref: Ref) -> bool:
    """Whether the release is installed, and its release record has been read and lists the object."""
    node, contents = graph.get(release), graph.release_contents.get(release)
    return bool(node and contents and contents.uid == node.uid and ref in contents.members | contents.kept)


def _harm_to_remaining_objects(view: View, deferral: Deferral, cascade: Cascade) -> Result | None:
    """Stops the delete if it would take, or break, something that is going to stay.

    That is an object of the same release whose own delete was given up, or a workload that uses this one.
    """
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
    return [ref for ref in claimants_of(graph, node) if _is_new_claimant(graph, deferral, ref)]


def _is_new_claimant(graph: Graph, deferral: Deferral, claimant: Ref) -> bool:
    """Whether this owner or deployer wants the object now, and is not being deleted itself.

    An owner that the object had when its delete was sent does not count: the user deleted it in spite of that
    one.
    """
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
    """Whether `user` uses the target, directly or through others, as a Deployment uses its account's role."""
    needs, seen, queue = Needs(view), {user.ref}, [user]
    for node in queue:
        further = needs.uses(node).keys() - seen
        if target in further and target != user.ref:
            return True
        seen |= further
        # Stop at a Service. It leads to every workload that it selects, and `user` does not depend on those.
        queue += view.find(ref for ref in further if ref.kind != refs.SERVICE)
    return False


def newcomers(graph: Graph, deferral: Deferral, cascade: Cascade) -> Iterator[Ref]:
    """The objects in the cascade that the user did not mean to delete.

    They were created after the delete was sent, or an owner, a deployer or a release has taken them over
    since. An object of a newer release is reported as that release.
    """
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
        elif is_wanted or (is_new and not _is_expected_in_teardown(node, deferral)):
            yield ref


def _still_claims(graph: Graph, node: Node, claimant: Ref) -> bool:
    """Whether an owner or a deployer of the object exists, and is not being deleted.

    A deployer that the object's labels name counts even if the graph lacks it: it may have been created just
    now.
    """
    may_exist = graph.get(claimant) is not None or claimant in node.targets(LinkType.TRACKED_BY)
    return may_exist and not is_terminating_or_deferred(graph, claimant)


def _is_expected_in_teardown(node: Node, deferral: Deferral) -> bool:
    """Whether a new object is a normal by-product of the uninstall, and so no sign that anyone wants it.

    Controllers go on replacing what they own, and Helm creates its post-delete hooks and release records.
    """
    is_own_hook = node.marks.stamped and node.release == deferral.release
    return bool(node.owners) or is_own_hook or deferral.release in node.targets(LinkType.RECORDS)
