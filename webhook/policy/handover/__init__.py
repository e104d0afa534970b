"""Hand-over: keeping what a commit only moves from one Kustomization to another."""
