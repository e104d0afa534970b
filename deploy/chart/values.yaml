image:
  # Where you have pushed the image that the Dockerfile builds.
  repository: pruneguard
  # The chart's appVersion if empty.
  tag: ""
  # `sha256:...`. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Treat every `enforce` as `audit`.
auditOnly: false
# What becomes of a request that pruneguard cannot judge: Ignore lets it through, and Fail refuses it.
failurePolicy: Ignore
# Further flags of `pruneguard serve`, such as `--hook-ttl-seconds=86400`.
extraArgs: []
extraEnv: []
# Your own profiles, by name. A change takes effect with no restart.
profiles: {}

tls:
  # self: pruneguard keeps its own CA. ca: it signs with yours. certManager: cert-manager does it all.
  source: self
  # For `ca`: a TLS Secret in the release's namespace.
  caSecret: ""
  # For `certManager`. If empty, the chart makes a CA and an Issuer for it.
  issuerRef: {}

rbac:
  read:
    # The API groups that pruneguard may read. With `*`, it sees every operator's objects. Otherwise it sees
    # these groups, and the built-in kinds that it needs.
    apiGroups: ["*"]
  delete:
    # The right to delete. Without it, no delete is deferred and nothing is swept.
    enabled: true
    # Further kinds that may be deferred, as `{apiGroups, resources}`.
    extraRules: []

replicas: 2
port: 8443
hostNetwork: false
# How long a replica that is stopping goes on answering, while it is taken out of the Service.
shutdownSeconds: 5
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {cpu: "2", memory: 512Mi}
rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
webhookAnnotations: {}

monitoring:
  # A ServiceMonitor and a PrometheusRule. Both need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels for the three objects above, so that Prometheus and Grafana select them.
  labels: {}
