"""The limit on how much of itself a root may prune without a confirmation."""
