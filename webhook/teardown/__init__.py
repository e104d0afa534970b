"""Cascades, needs, verdicts and the safe order."""
