"""Keeping volumes and freeing them, in a live cluster."""
