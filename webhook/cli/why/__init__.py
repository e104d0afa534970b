"""`pruneguard why`: the causes of a deletion that is stuck."""
