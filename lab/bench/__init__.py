"""`make bench`: pruneguard's speed and size on a real control plane, beside OPA and a bare ASGI app."""
