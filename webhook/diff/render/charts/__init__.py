"""Fetches Helm charts and renders them with `helm`, for any deployer."""
