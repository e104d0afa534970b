"""Reviews of deletes."""
