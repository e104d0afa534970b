"""Hardening, preflight and sweeping of Helm and Argo CD hooks."""
