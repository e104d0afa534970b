"""Cluster API, its kubeadm control plane and its providers, over a cloud that lives in memory."""
