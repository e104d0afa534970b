"""The protected objects that no label selects, which a webhook that fails closed lists by UID.

While no replica answers, the API server sees only the request. That does not show a label on a claim's
volume, the claim of a Crossplane resource, or that a CRD has a protected instance.

The objects of a mass prune that is held are listed too, since their deployer keeps sending the deletes.
"""

import json
import math
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from webhook.controllers.registration.webhooks import delete_rules
from webhook.formatting.text import timestamp
from webhook.graph.fields import Json, items, text
from webhook.graph.names import Mode
from webhook.graph.node import Node
from webhook.graph.refs import VOLUME, namespace_ref
from webhook.needs.losses import label_of, losses_in, storage_partner
from webhook.needs.pieces import pieces_of
from webhook.needs.view import View
from webhook.policy.confirmations import confirmation_on, scope_of
from webhook.policy.mass_prunes.rounds import mass_prunes
from webhook.policy.protection import modes_of_losses

BY_UID = "listed.protect.pruneguard.io"
BY_KIND = "irreplaceable.protect.pruneguard.io"
MAX_LISTED = 9000  # the API server takes a CEL expression of up to 100,000 characters
_LOOKUP = (
    "[?(request.resource.group + '/' + request.resource.resource)].orValue('')"
    ".contains(oldObject.metadata.?uid.orValue('').split('-')[0])"
)
_ANY_EXPIRY = "'until='"  # in the condition `unconfirmed`, which cannot read a clock


class Listed(NamedTuple):
    """What the webhook is to match."""

    # Each is `<group>/<plural>`, and the first part of a UID. Another object with that part is only reviewed.
    objects: frozenset[tuple[str, str]] = frozenset()
    expired_at: str = ""  # a confirmation that ends at this time, or earlier, has expired
    next_expiry: float = math.inf
    left_out: int = 0  # how many objects there was no room for


def to_list(view: View, installed: list[Json], before: Listed) -> Listed:
    """What has to be listed now. The entries of a kind that cannot be listed stay as they were `before`."""
    graph = view.graph
    view.budget.spend(len(graph) if graph.protected.entries else 0)
    marked = (
        {node.ref: node for node in graph.everything() if node.protection} if graph.protected.entries else {}
    )
    by_kind = text(_named(installed, BY_KIND), "matchConditions", "0", "expression")
    mode_of_loss, found = modes_of_losses(view), dict[Node, None]()
    # Beside its claim, storage such as a Longhorn Volume counts as the same loss. It can be deleted alone.
    storage = {ref: node for ref, node in marked.items() if node.protection and node.protection.volume}
    for loss in (*losses_in(view, marked), *losses_in(view, storage)):
        if loss.protected and mode_of_loss(loss) is Mode.ENFORCE:
            found |= dict.fromkeys(_unselected(view, loss.node, by_kind))
    # A copy is not listed, as its storage has to be able to replace it. Its CRD would take every copy.
    copies = {ref: node for ref, node in marked.items() if node.protection and node.protection.copy_of}
    for loss in losses_in(view, copies):
        if loss.protected and mode_of_loss(loss) is Mode.ENFORCE and loss.node.ref.kind in graph.kinds:
            found |= dict.fromkeys(graph.find([graph.kinds[loss.node.ref.kind].crd]))
    found |= dict.fromkeys(node for prune in mass_prunes(view) for node in prune.targets)
    resources = {name: f"{kind.group}/{kind.plural}" for name, kind in tuple(graph.kinds.items())}
    unread = {resources.get(kind) for kind in tuple(graph.unread)}
    entries = [entry for entry in sorted(before.objects) if entry[0] in unread]
    # Volumes come last, since a volume's data stays for as long as its claim does.
    for node in sorted(found, key=lambda node: node.ref.kind == VOLUME):
        if node.ref.kind in resources:
            entries.append((resources[node.ref.kind], node.uid.partition("-")[0]))
    ends = [scope.until for scope in map(scope_of, marked.values()) if scope]
    expired = [end for end in ends if end <= view.now]
    return Listed(
        frozenset(entries[:MAX_LISTED]),
        timestamp(max(expired)) if expired else "",
        min((end for end in ends if end > view.now), default=math.inf),
        len(entries[MAX_LISTED:]),
    )


def _unselected(view: View, lost: Node, by_kind: Container[str]) -> Iterator[Node]:
    """A protected object, and those whose deletes would destroy it, unless their labels select them."""
    graph, home = view.graph, view.graph.get(namespace_ref(lost.ref.namespace))
    if label_of(lost):
        is_selected = _is_labelled_enforce(home or lost)
    else:
        # The webhook for kinds lets the namespace controller through, trusting the Namespace's own review.
        is_trusted = home and (not (home.deleting or scope_of(home)) or confirmation_on(view, home, lost))
        is_selected = bool(is_trusted and home and _has_both_labels(home) and f"'{lost.ref.kind}'" in by_kind)
    if not is_selected or scope_of(lost):
        yield lost
    if confirmation_on(view, lost, lost) is None:
        served = graph.kinds.get(lost.ref.kind)
        others = graph.find(
            filter(None, (namespace_ref(lost.ref.namespace), served and served.crd, storage_partner(lost)))
        )
        yield from (one for one in others if scope_of(one) or not _has_both_labels(one))
        yield from pieces_of(view, lost)


def _is_labelled_enforce(node: Node) -> bool:
    return node.marks.labelled and node.marks.mode is Mode.ENFORCE


def _has_both_labels(node: Node) -> bool:
    return _is_labelled_enforce(node) and bool(label_of(node))


def _named(webhooks: list[Json], name: str) -> Json:
    return next((webhook for webhook in webhooks if webhook["name"] == name), {})


def with_listed(installed: list[Json], listed: Listed) -> list[Json]:
    """The installed webhooks, with the one that is installed empty set to match the listed objects."""
    parts = defaultdict(list)
    for resource, part in sorted(listed.objects):
        parts[resource].append(part)
    rules = [rule for resource in parts for rule in delete_rules([resource], "*")]
    lookup = json.dumps({resource: " ".join(found) for resource, found in parts.items()}) + _LOOKUP
    expiry = f"'until={listed.expired_at}~'" if listed.expired_at else _ANY_EXPIRY
    conditions = [{"name": "is-listed", "expression": lookup}] + [
        one | {"expression": one["expression"].replace(_ANY_EXPIRY, expiry)}
        for one in items(_named(installed, BY_KIND), "matchConditions")
        if one["name"] == "unconfirmed"
    ]
    filled = {"rules": rules or None, "matchConditions": conditions if rules else None}
    return [webhook | filled if webhook["name"] == BY_UID else webhook for webhook in installed]


def listed_in(live: list[Json]) -> Listed:
    """What `with_listed` was given, read back from a configuration's webhooks."""
    conditions = {one["name"]: one["expression"] for one in items(_named(live, BY_UID), "matchConditions")}
    lookup = conditions.get("is-listed", "")
    parts = json.loads(lookup.removesuffix(_LOOKUP)) if lookup.endswith(_LOOKUP) else {}
    expiry = conditions.get("unconfirmed", "").partition("'until=")[2].partition("'")[0]
    objects = frozenset((resource, part) for resource, found in parts.items() for part in found.split(" "))
    return Listed(objects, expiry.removesuffix("~"))
