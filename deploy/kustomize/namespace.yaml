apiVersion: v1
kind: Namespace
metadata:
  name: pruneguard-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
