{{- $labels := merge (dict "app.kubernetes.io/name" "pruneguard") .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: pruneguard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pruneguard}
  endpoints:
    - port: https
      scheme: https
      tlsConfig:
        serverName: pruneguard.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: pruneguard-tls, key: ca.crt}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: pruneguard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pruneguard-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (deepCopy $labels) (dict "grafana_dashboard" "1") | toJson }}
data:
  pruneguard.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
