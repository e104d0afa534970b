"""Slim objects, the links between them, and their indexes."""
