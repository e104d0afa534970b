{{- if eq .Values.tls.source "certManager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" . | nindent 2 }}
spec:
  secretName: pruneguard-tls
  dnsNames: ["pruneguard.{{ .Release.Namespace }}.svc"]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  usages: [digital signature, server auth]
  issuerRef: {{ .Values.tls.issuerRef | default (dict "name" "pruneguard") | toJson }}
{{- if not .Values.tls.issuerRef }}
---
# With no issuerRef, the chart makes a CA of its own. A self-signed serving certificate would be a new CA at
# each renewal, and reviews would fail until the caBundle caught up.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" . | nindent 2 }}
spec:
  ca: {secretName: pruneguard-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: pruneguard-ca
  {{- include "pruneguard.metadata" . | nindent 2 }}
spec:
  isCA: true
  commonName: pruneguard CA
  secretName: pruneguard-ca
  duration: 87600h
  # With the same key, the renewed CA still vouches for the certificate that is being served.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: pruneguard-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: pruneguard-self-signed
  {{- include "pruneguard.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
