"""Names, lists and shell commands as text."""
