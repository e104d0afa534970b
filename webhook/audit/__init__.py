"""The audit log: what pruneguard has refused, would have refused, or was told to let through."""
