"""What the reviews and the loops of one server share."""
