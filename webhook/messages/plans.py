"""The advice on what a plan leaves for the user to do by hand."""

from webhook.formatting.repair import Repair
from webhook.messages.next_steps import NextSteps
from webhook.planning.plan import Plan


def steps_by_hand(plan: Plan) -> list[Repair]:
    """What the user has to do before the plan's own steps can be carried out."""
    if system := plan.system_namespaces:
        way = "" if system[0] == plan.root.ref else f" Take it out of what {plan.root.ref} deletes."
        return [Repair(f"Keep {system[0]}: Kubernetes does not work without it.{way}")]
    holds = plan.holds_without_step
    return NextSteps(plan.verdict.needs, holds).steps() if holds else []
