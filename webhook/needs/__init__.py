"""What goes with an object, and what an object needs in order to finish being deleted."""
