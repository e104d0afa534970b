"""Argo CD in the lab, real or not, and the Git repositories that scenarios commit to."""
