"""Helm: how it deletes and retries, its release records, and the hooks and regular objects in them."""
