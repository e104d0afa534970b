"""`pruneguard plan`: what a delete takes and breaks, and the safe order."""
