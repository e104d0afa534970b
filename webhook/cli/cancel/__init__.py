"""`pruneguard cancel`: dropping deferred deletes."""
