"""The advice on what a plan leaves for the user to do by hand."""

from webhook.deployers.lookup import delete_command, deployer_for
from webhook.formatting.commands import pruneguard_command
from webhook.formatting.repair import Repair
from webhook.messages.next_steps import NextSteps
from webhook.messages.own_controller import no_safe_order, what_works
from webhook.planning.plan import Plan


def steps_by_hand(plan: Plan) -> list[Repair]:
    """What the user has to do before the plan's own steps can be carried out."""
    if system := plan.system_namespaces:
        way = "" if system[0] == plan.root.ref else f" Take it out of what {plan.root.ref} deletes."
        return [Repair(f"Keep {system[0]}: Kubernetes does not work without it.{way}")]
    if hold := plan.own_controller:
        return [Repair(no_safe_order(hold)), *what_works(plan.view, hold)]
    holds = plan.holds_without_step
    return NextSteps(plan.verdict.needs, holds).steps() if holds else []


def after_confirming(plan: Plan) -> Repair:
    """What becomes of the root once its loss is confirmed, or what the user does next."""
    view, root, ancestry = plan.view, plan.root, plan.verdict.needs.ancestry
    is_under_way = ancestry.deletion_path(root, retried_only=True) is not None or ancestry.deferred(root)
    if is_under_way:
        return Repair("The deletion that has begun goes on by itself, at its next try.")
    if view.graph.records.pending(root.uid):
        return Repair("The delete that was refused is pending. `pruneguard status` shows how it goes on.")
    if deployers := ancestry.listed_by(root):
        return Repair(f"It goes once {deployers[0].ref} removes it.")
    if plan.verdict.holds and len(plan.rounds) > 1:
        command = pruneguard_command(view.graph, "teardown", root.ref, view.own_namespace)
        return Repair("Nothing is deleted yet. To delete it in a safe order:", (command,), destructive=True)
    verb = deployer_for(root.ref).words.delete.lower()
    return Repair(f"Nothing is deleted yet. To {verb} it:", (delete_command(view.graph, root.ref),), True)
