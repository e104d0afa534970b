"""Operators, and objects that wait for their finalizers."""
