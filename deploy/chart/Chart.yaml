apiVersion: v2
name: pruneguard
description: A Kubernetes admission webhook that makes teardown finish.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [admission-webhook, cluster-api, flux, helm, teardown]
