"""The lab's etcd, kube-apiserver and kube-controller-manager."""
