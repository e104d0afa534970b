{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if $.Values.hostNetwork }}
{{- fail "networkPolicy.enabled has no effect on Pods with hostNetwork" }}
{{- end }}
{{- if not .apiServerCIDRs }}
{{- fail "networkPolicy.apiServerCIDRs must give the API server's addresses" }}
{{- end }}
{{- $apiServer := list }}
{{- range .apiServerCIDRs }}
{{- $apiServer = append $apiServer (dict "ipBlock" (dict "cidr" .)) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [pruneguard, pruneguard-retire]}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ concat $apiServer (.extraFrom | default list) | toJson }}
      ports:
        - {port: {{ $.Values.port }}, protocol: TCP}
  egress:
    - to: {{ toJson $apiServer }}
    {{- range .extraEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
