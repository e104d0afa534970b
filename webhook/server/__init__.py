"""The HTTPS server and its process. It decodes reviews and encodes responses, and decides nothing."""
