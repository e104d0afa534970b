"""Kept volumes: a deleted claim's disk stays for a while, so that the delete can be taken back."""
