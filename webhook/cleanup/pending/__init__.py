"""Pending deletes: those that a deployer sent and was refused, and that pruneguard sees through."""
