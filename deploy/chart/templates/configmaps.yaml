# This empty ConfigMap owns the Secret, the Lease and the records that the server creates, so that an
# uninstall removes them too.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" . | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pruneguard-profiles
  {{- include "pruneguard.metadata" . | nindent 2 }}
{{- with .Values.profiles }}
data:
  {{- range $name, $profile := . }}
  {{ $name }}.yaml: |
    {{- merge (deepCopy $profile) (dict "name" $name) | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
