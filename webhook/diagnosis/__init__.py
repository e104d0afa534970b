"""Why a deletion is stuck and how to repair that, what is at risk in a cluster, and what is left behind."""
