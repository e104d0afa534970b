# The first step of an uninstall. This hook deletes the webhook configurations while the servers still answer,
# and prints the protected objects that only pruneguard keeps, and the deferred deletes that nobody will now carry out.
#
# It has an account of its own, which Helm creates for each attempt: an interrupted uninstall may have deleted the servers'.
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pruneguard-retire
  {{- include "pruneguard.metadata" . | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pruneguard-retire
  labels: {app.kubernetes.io/name: pruneguard}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [pruneguard]
    verbs: [get, delete]
  # To see whether the owner of a protected object has gone. The servers may list all of this too.
  - {apiGroups: [""], resources: [namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list]}
  {{- if not .Values.rbac.readOnly }}
  # To keep the volume of a claim that only pruneguard holds. The servers' policies apply to this account too.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [patch]}
  {{- end }}
  {{- with .Values.rbac.read.apiGroups }}
  - {apiGroups: {{ toJson . }}, resources: ["*"], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pruneguard-retire
  labels: {app.kubernetes.io/name: pruneguard}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pruneguard-retire}
subjects:
  - {kind: ServiceAccount, name: pruneguard-retire, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pruneguard-retire
  {{- include "pruneguard.metadata" . | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pruneguard-retire
  {{- include "pruneguard.metadata" . | nindent 2 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pruneguard-retire}
subjects:
  - {kind: ServiceAccount, name: pruneguard-retire, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pruneguard-retire
  {{- include "pruneguard.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 120
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # The name label differs from the servers', or the Service would send reviews to this Pod.
      labels: {{- merge (dict "app.kubernetes.io/name" "pruneguard-retire") .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: pruneguard-retire
      {{- include "pruneguard.podSpec" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: retire
          {{- include "pruneguard.container" . | nindent 10 }}
          args: [retire, "--namespace={{ .Release.Namespace }}", --profiles=/etc/pruneguard/profiles, --yes]
          volumeMounts:
            - {name: profiles, mountPath: /etc/pruneguard/profiles, readOnly: true}
      volumes:
        - name: profiles
          configMap: {name: pruneguard-profiles, optional: true}
