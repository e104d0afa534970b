# pruneguard from Git, in audit mode. Set the two addresses to your copy of this repository and its image.
apiVersion: v1
kind: Namespace
metadata:
  name: pruneguard-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: pruneguard
  namespace: pruneguard-system
spec:
  url: https://git.example.com/platform/pruneguard
  ref: {tag: v0.2.0}
  interval: 1h
---
# Keep this HelmRelease in pruneguard's own namespace, where nothing is refused. Flux can then repair or
# remove an installation that fails closed.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: pruneguard
  namespace: pruneguard-system
spec:
  interval: 10m
  chart:
    spec:
      chart: deploy/chart
      sourceRef: {kind: GitRepository, name: pruneguard}
  # No field needs to be ignored: the server writes none that the chart sets.
  driftDetection: {mode: enabled}
  values:
    image:
      repository: registry.example.com/platform/pruneguard
    auditOnly: true
