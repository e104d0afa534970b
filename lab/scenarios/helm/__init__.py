"""Helm charts and releases, and what goes wrong when they are uninstalled."""
