"""Flux in the lab: one way to commit and wait, whether stand-ins or the real controllers reconcile."""
