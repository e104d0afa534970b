"""Answers admission reviews: applies the rules to the graph, and confirms the result with live reads."""
