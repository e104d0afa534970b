"""`pruneguard restore`: giving kept volumes back to their claims."""
