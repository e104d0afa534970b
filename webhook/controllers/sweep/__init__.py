"""Deletes old hooks and Leases. `hooks.sweep` decides which."""
