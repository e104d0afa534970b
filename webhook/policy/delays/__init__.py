"""The rules that put a teardown in order with no knowledge of its kinds. They delay, and refuse no root."""
