# The first step of an uninstall. This hook deletes the webhook configurations while the servers still answer,
# and prints the deferred deletes that nobody will now carry out.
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
      {{- include "pruneguard.podSpec" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: retire
          {{- include "pruneguard.container" . | nindent 10 }}
          args: [retire, "--namespace={{ .Release.Namespace }}", --yes]
