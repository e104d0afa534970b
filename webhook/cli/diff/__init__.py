"""`pruneguard diff`: what merging a change to a Flux repository would delete."""
