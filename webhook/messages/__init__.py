"""Verdicts and advice in words. No decision depends on this package."""
