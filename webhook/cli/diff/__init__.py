"""`pruneguard diff`: what merging a change to a GitOps repository would delete."""
