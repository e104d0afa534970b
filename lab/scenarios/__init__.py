"""Set-ups of the incidents, shared by the demo and the end-to-end tests."""
