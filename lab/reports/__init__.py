"""Public reports of stuck or destructive deletes, rebuilt and played with and without pruneguard."""
