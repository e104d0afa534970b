# Karpenter, which drains and shuts down a node when its NodeClaim is deleted.
version: 1
name: karpenter

# A NodeClaim is deleted without a look at its node class, and an EC2NodeClass waits for its NodeClaims by itself.
# So both need only the controller.
controllers:
  - name: karpenter
    finalizers: [karpenter.sh/termination, karpenter.k8s.aws/termination]
    workload: [{labels: {app.kubernetes.io/name: karpenter}}, {name: karpenter}]
