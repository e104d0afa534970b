"""Stands in for two controllers of Argo CD v3.5.1."""

from lab.standins.argocd.applications import APPLICATION, FINALIZER, PROJECT, ApplicationController
from lab.standins.argocd.sets import APPLICATION_SET, ApplicationSetController

__all__ = [
    "APPLICATION",
    "APPLICATION_SET",
    "FINALIZER",
    "PROJECT",
    "ApplicationController",
    "ApplicationSetController",
]
