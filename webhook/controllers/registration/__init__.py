"""The webhook configurations, which tell the API server what to send to pruneguard."""
