"""What admission and the controllers share: the context, the settings, and ways to run work."""
