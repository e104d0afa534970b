"""Rendering a Flux repository at two revisions. Start at `change.Change`; `model` has what it returns."""
