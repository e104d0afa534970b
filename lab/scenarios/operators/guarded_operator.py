"""Waiting for pruneguard to have learned of an operator that has only just been installed."""

from lab.scenarios import records
from lab.scenarios.operators.any_operator import AnyOperator
from lab.verdicts import wait_for_verdict
from lab.wait import wait_for


def guarded(release: AnyOperator) -> AnyOperator:
    """Wait until pruneguard guards the operator's namespace, and has stored what it could observe."""
    lab = release.lab
    wait_for_verdict(lab, release.part("Deployment"), "warn")
    if release.first:
        assert not records.observed(lab, release.kind)
        return release
    if release.operator_namespace != release.namespace:
        # The lab's Pods start at once, so the operator may have added its finalizers before pruneguard's
        # webhooks selected the chart's own Namespaces. One more resource makes it add another.
        release.add_resource()
    wait_for(lambda: records.observed(lab, release.kind), f"{release.finalizer} to be observed", 20)
    return release
