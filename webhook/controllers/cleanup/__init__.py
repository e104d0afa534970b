"""The leader's loops that delete: deferred deletes, old hooks, Leases, and pruneguard's own records."""
