"""Preflight: finds the hooks that cannot work, before they run."""
