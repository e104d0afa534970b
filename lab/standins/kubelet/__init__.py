"""Stands in for the scheduler and the kubelet, and for the programs in a Pod's images."""
