"""Prunes that wait because they meet the mass-prune limit."""

from collections.abc import Iterator

from webhook.diagnosis.causes import Cause, Code
from webhook.graph.names import Mode
from webhook.messages.mass_prunes import describe_mass_prune, mass_prune_repairs
from webhook.needs.index import Needs
from webhook.needs.view import View
from webhook.policy.mass_prunes.rounds import mass_prunes
from webhook.policy.mass_prunes.size import workloads_taken


def mass_prune_causes(view: View) -> Iterator[Cause]:
    """One cause for each root whose prunes are held. Its objects are the root, and then what waits to go."""
    for prune in mass_prunes(view):
        staying = (*prune.targets, *workloads_taken(Needs(view), prune.targets, Mode.ENFORCE))
        objects = (prune.root.ref, *sorted({one.ref for one in staying} - {prune.root.ref}))
        message = f"{describe_mass_prune(prune)}, and that is not confirmed."
        yield Cause(Code.MASS_PRUNE, objects, message, mass_prune_repairs(view, prune))
