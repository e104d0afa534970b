{{- /*
The two webhook configurations. Their webhooks are defined in ../webhook-rules.yaml.

The server adds the caBundle, the paths, and webhooks of its own for the namespaces that opted-in objects depend on.
It changes no field that is set here, so applying this again disturbs nothing.
*/ -}}
{{- $text := .Files.Get "webhook-rules.yaml" | replace "${namespace}" .Release.Namespace }}
{{- $kinds := list }}
{{- range .Values.profiles }}
{{- range .irreplaceable }}
{{- $kinds = concat $kinds (kindIs "slice" .kind | ternary .kind (list .kind)) }}
{{- end }}
{{- end }}
{{- $profileKinds := "" }}
{{- range compact $kinds | uniq | sortAlpha }}
{{- $profileKinds = printf "%s, '%s'" $profileKinds . }}
{{- end }}
{{- $onlyAudits := or .Values.auditOnly .Values.rbac.readOnly (has "--audit-only" .Values.extraArgs) }}
{{- $text = $text | replace "${profileKinds}" $profileKinds | replace "${protectionPolicy}" (ternary "Ignore" "Fail" $onlyAudits) }}
{{- $rules := $text | replace "${failurePolicy}" .Values.failurePolicy | fromYaml }}
{{- $types := list "validating" "mutating" }}
{{- if .Values.rbac.readOnly }}
{{- /* A mutating webhook could change users' objects. As a validating one, it still reports. */}}
{{- $types = list "validating" }}
{{- range $rules.mutating }}
{{- $_ := set $rules "validating" (omit . "reinvocationPolicy" | append $rules.validating) }}
{{- end }}
{{- end }}
{{- range $type := $types }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ title $type }}WebhookConfiguration
metadata:
  {{- include "pruneguard.configuration" $ | nindent 2 }}
webhooks:
  {{- range get $rules $type | required (print "webhook-rules.yaml has no valid list " $type) }}
  - name: {{ .name }}
    {{- include "pruneguard.clientConfig" (list $ .name) | nindent 4 }}
    {{- omit . "name" | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
