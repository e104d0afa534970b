"""Renders what Argo CD applies: Applications with their sources, and ApplicationSets."""
