"""`pruneguard status`: modes, holds, deferred deletes and leftovers."""
