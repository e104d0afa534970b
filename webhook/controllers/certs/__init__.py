"""The serving certificate, its CA, and the secret in the registered paths."""
