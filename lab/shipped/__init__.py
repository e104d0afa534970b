"""Runs the shipped chart in the lab: its Pods as processes, and the network around them."""
