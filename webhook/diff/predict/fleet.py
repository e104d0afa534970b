"""Sums up the reports on several entry folders, each of which is a cluster's."""

from collections.abc import Mapping

from webhook.diff.predict.report import Report


def summed_up(parts: Mapping[str, Report]) -> Report:
    """An object counts once for each cluster. A confirmation is unused only if no cluster uses it."""
    answered = [part for part in parts.values() if part.base]
    first = (answered or list(parts.values()))[0]
    fleet = Report(first.base, first.head, own_namespace=first.own_namespace, parts=dict(parts))
    for part in answered:
        fleet.deletes += part.deletes
        fleet.loses += part.loses
        fleet.unchecked += part.unchecked
        fleet.moves += part.moves
        fleet.orphans += part.orphans
        fleet.breaks += part.breaks
        fleet.mass_prunes += part.mass_prunes
        fleet.unknown += part.unknown
    fleet.unused_confirmations = [
        one
        for one in first.unused_confirmations
        if all(one in part.unused_confirmations for part in answered)
    ]
    fleet.no_answer = "; ".join(
        f"for {entry}, {part.no_answer}" for entry, part in parts.items() if part.no_answer
    )
    return fleet
