"""The HTTPS server: transport only."""
