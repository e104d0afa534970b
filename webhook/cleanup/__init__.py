"""Deciding what pruneguard may delete itself: deferred deletes, and what a release leaves behind."""
