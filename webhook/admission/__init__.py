"""Answers to admission reviews: the pure rules, confirmed against the live API."""
