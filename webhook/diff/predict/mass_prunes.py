"""The prunes that the webhook would hold for a confirmation, because they meet the mass-prune limit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from webhook.diff.predict.prunes import Prunes, Sent
from webhook.diff.predict.report import HeldPrune
from webhook.graph.names import Mode
from webhook.graph.refs import Ref
from webhook.messages.mass_prunes import describe_mass_prune
from webhook.needs.index import Needs
from webhook.policy.mass_prunes.limit import LIMITED_KINDS
from webhook.policy.mass_prunes.rounds import Round


def held_prunes(prunes: Prunes) -> Iterator[HeldPrune]:
    """Each root's prunes are judged as one round of the webhook's, in the modes that the graph shows."""
    view, by_sender = replace(prunes.view, enforce_all=False), defaultdict[Ref, list[Sent]](list)
    for sent in prunes.sent.values():
        if (
            sent.sender.kind in LIMITED_KINDS
            and sent.sender not in prunes.cascade
            and not prunes.comes_back(sent)
        ):
            by_sender[sent.sender].append(sent)
    for root in view.find(sorted(by_sender)):
        judged, nodes = Round(Needs(view), root), [sent.node for sent in by_sender[root.ref]]
        tally = judged.tally(*nodes)
        if tally and tally.mode is Mode.ENFORCE and (excess := judged.excess(tally, *nodes)):
            yield HeldPrune(root.ref, describe_mass_prune(excess), *excess.size, by_sender[root.ref][0].cause)
