"""A prune's wait for a hand-over in words: what it waits for, and what to do if that does not end."""

from webhook.deployers.lookup import deployer_for
from webhook.formatting.repair import Repair
from webhook.formatting.text import listing
from webhook.messages.losses import how_to_confirm, name_losses
from webhook.needs.view import View
from webhook.policy.handover.waits import Wait, WaitCause


def wait_reason(view: View, wait: Wait) -> str:
    """Completes "The object is not deleted, because ..."."""
    lost = name_losses(view, wait.losses) if wait.losses else "it"
    if wait.cause is WaitCause.UNSEEN:
        return f"pruneguard could not see in time whether something else takes over {lost}"
    if wait.cause is WaitCause.WHOLE:
        return f"it is a piece of {lost}, which has to go first if the commit removes that too"
    first = next((one for one in wait.awaited if one.obstacle), wait.awaited[0])
    obstacle = f", but {first.obstacle}" if first.obstacle else ""
    if wait.cause is WaitCause.WANTED:
        about = "it" if len(wait.chain) == 1 else wait.chain[-1].ref
        return f"{first.node.ref} {'lists' if wait.needs_labels else 'manages'} {about} now{obstacle}"
    if obstacle:
        return f"{first.node.ref} may be meant to take over {lost}{obstacle}"
    if first.node.deleting:
        return f"{first.node.ref} is still being deleted, and a revert may bring that back in its place"
    others = [one.node.ref for one in wait.awaited]
    has = "has" if len(others) == 1 else "have"
    return f"{listing(others)} {has} not applied this commit yet, and may take over {lost}"


def wait_repairs(view: View, wait: Wait) -> list[Repair]:
    """What to do if the wait does not end by itself: first to keep the object, and then to let it go."""
    stuck = next((one.node for one in wait.awaited if one.obstacle), None)
    if stuck is None:
        return []
    if wait.cause is WaitCause.WANTED:
        deployer = deployer_for(stuck.ref)
        command = deployer.adopt_command(view.graph, stuck.ref, wait.chain[-1].ref)
        action = f"To hand it over yourself, give it the {deployer.words.mark} of {stuck.ref}."
        return [Repair(action, (command,))]
    # A piece of a Cluster follows that Cluster.
    root = wait.chain[0] if wait.whole is None else wait.whole
    return [
        Repair(f"If it is moving, repair {stuck.ref}. If it was removed by mistake, revert that commit."),
        Repair("If it is meant to go, confirm the loss.", how_to_confirm(view, root).commands),
    ]
