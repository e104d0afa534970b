"""Hardening and preflight of Helm and Argo CD hooks."""
