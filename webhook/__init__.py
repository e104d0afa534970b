"""pruneguard: an admission webhook that makes Kubernetes teardown finish."""

__version__ = "0.2.0"
