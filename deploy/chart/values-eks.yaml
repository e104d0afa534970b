# Only for EKS with a CNI other than the VPC's: its control plane cannot reach Pod addresses.
# The namespace must allow hostNetwork, and the nodes' security group must admit this port.
hostNetwork: true
port: 10271
# Two replicas cannot share a node's port, and there may be no spare node.
rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
