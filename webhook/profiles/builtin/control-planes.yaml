# Controllers that GKE, EKS, k3s and RKE2 run in the control plane, where no workload shows them.
version: 1
name: control-planes

controllers:
  - name: gke-networking
    finalizers: [networking.gke.io/*, gke.networking.io/*, "*.finalizer.networking.gke.io"]
    outsideCluster: true
  # The first is on each node's CNINode and on NetworkPolicies. The second is Auto Mode's.
  - name: eks-networking
    finalizers: [networking.k8s.aws/*, "*.eks.amazonaws.com/*"]
    outsideCluster: true
  - name: k3s
    finalizers: wrangler.cattle.io/*
    kinds: [HelmChart.helm.cattle.io, "*.k3s.cattle.io"]
    outsideCluster: true
