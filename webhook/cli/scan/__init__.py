"""`pruneguard scan`: what is stuck or at risk in this cluster today."""
