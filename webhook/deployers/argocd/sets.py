"""Argo CD's ApplicationSet controller. The profile `argocd` says what a set deletes."""

from webhook.deployers.base import PAUSED_BY_TEARDOWN, Deployer, Suspension, Words


class ApplicationSets(Deployer):
    """A set overwrites the spec of its Applications and recreates them, so a teardown has to pause it too."""

    kinds = ("ApplicationSet.argoproj.io",)
    words = Words(drop="Take it out of the set's generators, or tear down the set.")
    # A set has no switch, and the controller's `--policy` overrules `applicationsSync`. But while its
    # `templatePatch` is invalid, it creates, changes and deletes nothing.
    suspension = Suspension(
        fields=(("templatePatch",),), suspend={"templatePatch": PAUSED_BY_TEARDOWN}, before_deletion={}
    )
