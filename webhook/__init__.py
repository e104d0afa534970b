"""pruneguard: an admission webhook that makes Kubernetes teardown finish."""

__version__ = "0.1.0"
