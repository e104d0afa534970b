"""Argo CD: its Applications and ApplicationSets, its hooks and its sync waves."""
