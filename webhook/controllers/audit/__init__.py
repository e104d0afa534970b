"""Stores the audit log, and publishes it as PolicyReports."""
