"""Small controllers that behave as their upstream originals do during teardown."""
