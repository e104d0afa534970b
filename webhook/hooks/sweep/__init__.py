"""Decides which hooks and Leases of an uninstalled Helm release pruneguard may delete."""
