"""The profiles, which describe needs and cascades, and the code that turns objects into nodes with them."""
