"""Decodes Helm's release record, and the hooks and regular objects in it."""
