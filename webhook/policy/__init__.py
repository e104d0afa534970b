"""The verdict on a delete, and the rules that it comes from."""
