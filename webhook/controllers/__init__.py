"""The loops that run beside the server."""
