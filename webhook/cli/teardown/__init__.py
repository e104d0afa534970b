"""`pruneguard teardown`: carrying out a plan."""
