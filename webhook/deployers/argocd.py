"""Argo CD's application controller. The profile `argocd` says what an Application deletes."""

from webhook.deployers.base import Deployer, Suspension


class Applications(Deployer):
    """Adds to the profile how an Application is suspended: its automated sync is switched off."""

    kinds = ("Application.argoproj.io",)
    # An Application's deletion cascades whatever its sync policy, so nothing has to be switched back on.
    suspension = Suspension(
        fields=(("syncPolicy", "automated"),), suspend={"syncPolicy": {"automated": None}}, before_deletion={}
    )
