"""Flux's kustomize-controller, as of v1.8.5 and v1.9.4. Scenarios need only the names below."""

from lab.flux.objects import KUSTOMIZATION
from lab.standins.kustomize.entries import GROUP, entry_of, inventory

__all__ = ["GROUP", "KUSTOMIZATION", "entry_of", "inventory"]
