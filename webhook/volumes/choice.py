"""Which volumes are kept, and which of those give way."""

import re
from collections.abc import Iterable

from webhook.graph import refs
from webhook.graph.graph import Graph
from webhook.graph.kept_volumes import KeptState, KeptVolume
from webhook.graph.modes import namespace_mode
from webhook.graph.names import CONFIRM_DELETE, Mode
from webhook.graph.node import LinkType, Node
from webhook.graph.protection import Claim, Volume
from webhook.graph.refs import Ref, namespace_ref
from webhook.needs.cascade import Cascade
from webhook.needs.index import Needs
from webhook.needs.losses import Loss, label_of
from webhook.needs.view import View
from webhook.policy.confirmations import Confirmations
from webhook.policy.overrides import Override

# An install that fails in a loop deletes its claim again and again.
MAX_PER_CLAIM = 3
# The reason with which `pruneguard restore` confirms the delete of a claim. That gives up no data.
SWAP_REASON = "pruneguard restore swaps its volume, and keeps this one"
# A provisioner that has not deleted a disk by then is not going to.
OVERDUE_SECONDS = 3600


def kept_on(volume: Node | None) -> KeptVolume | None:
    return volume.details.kept if volume is not None and isinstance(volume.details, Volume) else None


def kept_volumes(graph: Graph, about: Ref | None = None) -> list[KeptVolume]:
    """The volumes with pruneguard's marks: all, or those of one claim, Namespace or volume."""
    is_claim = about is not None and about.kind == refs.CLAIM
    volumes = graph.find(graph.kept_for.get(about)) if about and is_claim else graph.of_kind(refs.VOLUME)
    found = filter(None, map(kept_on, volumes))
    return ranked(one for one in found if about is None or is_about(about, one))


def is_about(ref: Ref, kept: KeptVolume) -> bool:
    return ref in (kept.claim, namespace_ref(kept.claim.namespace), Ref(refs.VOLUME, "", kept.name))


def ranked(volumes: Iterable[KeptVolume]) -> list[KeptVolume]:
    """By claim, and then the longest-lived first: that is the likeliest to hold the real data."""
    return sorted(volumes, key=lambda one: (one.claim, -one.lived, -one.at, one.name))


def surplus(volumes: Iterable[KeptVolume]) -> list[KeptVolume]:
    """Those that are beyond `MAX_PER_CLAIM` for their claim's name."""
    by_claim: dict[Ref, list[KeptVolume]] = {}
    for kept in ranked(one for one in volumes if one.state is KeptState.KEPT):
        by_claim.setdefault(kept.claim, []).append(kept)
    return [kept for group in by_claim.values() for kept in group[MAX_PER_CLAIM:]]


def is_overdue(kept: KeptVolume, now: float) -> bool:
    return kept.state is not KeptState.BOUND and now > kept.until + OVERDUE_SECONDS


def holder_of(graph: Graph, kept: KeptVolume) -> Node | None:
    """The claim that the volume is bound to, if that still exists."""
    volume = graph.get(Ref(refs.VOLUME, "", kept.name))
    name = volume.details.claim if volume and isinstance(volume.details, Volume) else None
    return graph.get_same(name, kept.bound_uid) if name else None


def volume_at_risk(graph: Graph, claim: Node) -> Ref | None:
    """The volume of a claim that holds data in an enforced namespace. None for any other object."""
    if not (isinstance(claim.details, Claim) and claim.details.volume):
        return None
    holds_data = (claim.protection is not None and claim.protection.loses) or _is_scaled_down(claim)
    is_enforced = namespace_mode(graph, claim.ref.namespace) is Mode.ENFORCE
    return Ref(refs.VOLUME, "", claim.details.volume) if holds_data and is_enforced else None


def _is_scaled_down(claim: Node) -> bool:
    """Whether a StatefulSet has handed the claim to its Pod, so that both go.

    Its name ends in the Pod's. That of an ephemeral volume, which is scratch space, begins with it.
    """
    return any(
        owner.kind == refs.POD
        and re.search(r"-\d+$", owner.name)
        and claim.ref.name.endswith(f"-{owner.name}")
        for owner in claim.owners
    )


def is_to_be_kept(view: View, claim: Node) -> bool:
    """Whether the claim's delete would destroy its disk, and nobody has confirmed that this is meant."""
    if not can_be_kept(view.graph, claim):
        return False
    return not gives_up_data(Confirmations(Needs(view), Cascade(view, claim)).of(claim))


def gives_up_data(override: Override | None) -> bool:
    return override is not None and override.annotation == CONFIRM_DELETE and override.reason != SWAP_REASON


def kept_among(view: View, losses: Iterable[Loss], confirmations: Confirmations) -> set[Ref]:
    """The claims among a delete's losses whose volumes will be kept.

    One that is protected, and that nothing lets through yet, goes only with a confirmation, and so for good.
    """
    claims = (loss for loss in losses if view.keeps_volumes and can_be_kept(view.graph, loss.node))
    return {
        loss.node.ref
        for loss in claims
        if (not gives_up_data(override) if (override := confirmations.of(loss.node)) else not loss.protected)
    }


def can_be_kept(graph: Graph, claim: Node) -> bool:
    """Whether the claim has a volume that a provisioner would destroy, and that no label exempts.

    A retained volume that is deleted leaks its disk. So one that is going, or that a deployer may prune, is
    left alone. That deployer would put the policy back in any case.
    """
    name = volume_at_risk(graph, claim)
    volume = graph.get(name) if name else None
    if volume is None or not isinstance(details := volume.details, Volume):
        return False
    labels = map(label_of, (claim, volume, graph.get(namespace_ref(claim.ref.namespace))))
    is_exempt = next((label for label in labels if label is not None), None) is False
    is_deployed = volume.release or volume.ref in graph.listed_by.entries
    is_tracked = volume.targets(LinkType.TRACKED_BY) or volume.targets(LinkType.CLAIMED_BY)
    is_at_risk = details.has_provisioner and details.policy == "Delete" and not details.released
    is_left_alone = is_exempt or volume.deleting or is_deployed or is_tracked
    return details.claim == claim.ref and is_at_risk and not is_left_alone
