"""`pruneguard lint`: checking manifests with no cluster."""
