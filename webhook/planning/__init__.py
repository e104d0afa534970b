"""Previews of a delete, and the order in which it is safe."""
