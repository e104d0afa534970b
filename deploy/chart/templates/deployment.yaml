{{- if and .Values.tls.caSecret (ne .Values.tls.source "ca") }}
{{- fail "tls.caSecret is used only when tls.source is ca" }}
{{- end }}
{{- if and .Values.tls.issuerRef (ne .Values.tls.source "certManager") }}
{{- fail "tls.issuerRef is used only when tls.source is certManager" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {{- toYaml .Values.rollingUpdate | nindent 6 }}
  selector:
    matchLabels: {app.kubernetes.io/name: pruneguard}
  template:
    metadata:
      labels: {{- merge (dict "app.kubernetes.io/name" "pruneguard") .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: pruneguard
      {{- include "pruneguard.podSpec" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      terminationGracePeriodSeconds: {{ add .Values.shutdownSeconds 25 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: pruneguard}
        {{- end }}
      containers:
        - name: pruneguard
          {{- include "pruneguard.container" . | nindent 10 }}
          args:
            - serve
            {{- /* Listening on the Pod's own address works for IPv4, for IPv6 and on the host's network. */}}
            - --listen=[$(POD_IP)]:{{ .Values.port }}
            - --namespace={{ .Release.Namespace }}
            - --owner-config-map=pruneguard
            - --profiles=/etc/pruneguard/profiles
            - --failure-policy={{ .Values.failurePolicy }}
            - --shutdown-seconds={{ .Values.shutdownSeconds }}
            {{- /* An upgrade with --reuse-values from an earlier chart lacks the value. */}}
            {{- if hasKey .Values "keepVolumesSeconds" }}
            - --keep-volumes-seconds={{ int64 .Values.keepVolumesSeconds }}
            {{- end }}
            {{- if or .Values.auditOnly .Values.rbac.readOnly }}
            - --audit-only
            {{- end }}
            {{- if not .Values.rbac.delete.enabled }}
            - --no-defer
            {{- end }}
            {{- if .Values.rbac.delete.onlyEnforced }}
            - --defer-only-enforced
            {{- end }}
            {{- if not (include "pruneguard.policyReports" .) }}
            - --no-policy-reports
            {{- end }}
            {{- if eq .Values.tls.source "certManager" }}
            - --external-certificate
            {{- else if eq .Values.tls.source "ca" }}
            - --ca-secret={{ required "tls.caSecret must name the CA's Secret when tls.source is ca" .Values.tls.caSecret }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 3
          volumeMounts:
            - {name: profiles, mountPath: /etc/pruneguard/profiles, readOnly: true}
      volumes:
        - name: profiles
          configMap: {name: pruneguard-profiles}
---
apiVersion: v1
kind: Service
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" . | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: pruneguard}
  ports:
    - {name: https, port: {{ .Values.port }}, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken pruneguard must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pruneguard}
