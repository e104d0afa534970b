# The chart with its default values. In your overlay, point the image `pruneguard` at your registry.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - pruneguard.yaml
