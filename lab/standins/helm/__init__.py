"""Flux's helm-controller, as of v1.6.2. It runs the real Helm 4."""
