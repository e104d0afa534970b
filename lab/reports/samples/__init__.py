"""One module for each sample of reports. Each has a list `REPORTS`."""
