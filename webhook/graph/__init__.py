"""The graph: one small node for each object of a cluster, the links between nodes, and their indexes."""
