"""Manifests as people save them, and what can be told from them with no cluster."""
