"""What is stuck or at risk in a whole cluster, worked out from its graph."""
