"""Reads manifests from files, and finds their problems with no cluster."""
