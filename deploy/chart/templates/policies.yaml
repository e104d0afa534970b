{{- /*
Admission policies by which the API server holds pruneguard's own accounts to less than RBAC can express. They apply to
nobody else. An expression that fails refuses the request.
*/ -}}
{{- $rules := .Files.Get "own-rights.yaml" | replace "${namespace}" .Release.Namespace }}
{{- $onlyEnforced := dig "delete" "onlyEnforced" false .Values.rbac | toString }}
{{- range $name, $spec := $rules | replace "${onlyEnforced}" $onlyEnforced | fromYaml }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-pruneguard
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username in ['system:serviceaccount:{{ $.Release.Namespace }}:pruneguard',
        'system:serviceaccount:{{ $.Release.Namespace }}:pruneguard-retire']
  {{- toYaml $spec | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
