"""Reviews of hooks, and of Helm's release records."""
