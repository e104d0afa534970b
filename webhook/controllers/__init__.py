"""The background loops of a server. Those that write to the cluster run only on the leader."""
