"""Stands in for two controllers of Argo CD v3.5.1, and for its repo-server."""

from lab.argocd.objects import APPLICATION, APPLICATION_SET, FINALIZER, PROJECT
from lab.standins.argocd.applications import ApplicationController
from lab.standins.argocd.sets import ApplicationSetController

__all__ = [
    "APPLICATION",
    "APPLICATION_SET",
    "FINALIZER",
    "PROJECT",
    "ApplicationController",
    "ApplicationSetController",
]
