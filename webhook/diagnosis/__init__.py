"""Why a deletion is stuck, and how to repair that."""
