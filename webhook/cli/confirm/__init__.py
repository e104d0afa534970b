"""`pruneguard confirm`: accepting the loss of protected objects."""
