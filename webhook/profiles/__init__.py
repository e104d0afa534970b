"""What pruneguard knows of each ecosystem, and how an object becomes a node."""
