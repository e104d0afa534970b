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
# How long the volume of a claim that is deleted in an enforced namespace is kept. 0 keeps none.
keepVolumesSeconds: 604800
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
  # An audit-only installation with no right to change your objects: no delete, no patch and no mutating webhook.
  readOnly: false
  read:
    # The API groups that pruneguard may read. With `*`, it sees every operator's objects. Otherwise it sees
    # these groups, and the built-in kinds that it needs.
    apiGroups: ["*"]
  delete:
    # The right to delete. Without it, no delete is deferred and nothing is swept.
    enabled: true
    # Delete nothing in a namespace that is not itself set to `enforce`, not even an object of a Helm release.
    onlyEnforced: false
    # Further kinds that may be deferred, as `{apiGroups, resources}`.
    extraRules: []
  flux:
    # The right to change a Kustomization's inventory, and to request a reconciliation. Without it, a refused
    # prune is only reported.
    enabled: true
  argocd:
    # The right to refresh Applications and ApplicationSets, and to continue an Application's last sync. Without it,
    # a refused prune keeps the rest of its commit from being applied.
    enabled: true

networkPolicy:
  # Let only the API server reach pruneguard, and pruneguard only the API server.
  enabled: false
  # The addresses that the API server calls from and answers at.
  apiServerCIDRs: []
  # Further peers that may connect, such as Prometheus or konnectivity's agents.
  extraFrom: []
  # Further egress rules, such as for DNS if KUBERNETES_SERVICE_HOST is a name.
  extraEgress: []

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
  # Publish the audit log as PolicyReports, where their CRDs are installed.
  policyReports: true
