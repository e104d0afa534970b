"""`pruneguard cancel`: dropping deferred and pending deletes."""
