"""Stands in for Giant Swarm's organization-operator and app-operator."""
