"""Finds what uninstalled Helm releases have left behind, so that commands can report it."""
