apiVersion: v1
kind: ServiceAccount
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pruneguard
  labels: {app.kubernetes.io/name: pruneguard}
rules:
  - apiGroups: [""]
    resources:
      - configmaps
      - namespaces
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - secrets
      - serviceaccounts
      - services
    verbs: [get, list, watch]
  - apiGroups:
      - admissionregistration.k8s.io
      - apiextensions.k8s.io
      - apiregistration.k8s.io
      - apps
      - batch
      - coordination.k8s.io
      - rbac.authorization.k8s.io
    resources: ["*"]
    verbs: [get, list, watch]
  # The built-in profiles rest on these too, however narrow the next rule is.
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, volumeattachments], verbs: [list, watch]}
  # Protection rests on these. RBAC has no pattern for the API groups of the cloud providers' operators.
  - apiGroups:
      - acid.zalan.do
      - cdi.kubevirt.io
      - ceph.rook.io
      - elasticsearch.k8s.elastic.co
      - infra.contrib.fluxcd.io
      - kafka.strimzi.io
      - kubevirt.io
      - longhorn.io
      - objectbucket.io
      - pgv2.percona.com
      - postgres-operator.crunchydata.com
      - postgresql.cnpg.io
      - postgresql.k8s.enterprisedb.io
      - ps.percona.com
      - psmdb.percona.com
      - pxc.percona.com
      - snapshot.storage.k8s.io
    resources: ["*"]
    verbs: [list, watch]
  {{- with .Values.rbac.read.apiGroups }}
  # pruneguard reads every kind, because any object can be part of a cascade or carry a finalizer. It has no
  # `get` here, which would reach subresources such as nodes/proxy and pods/exec.
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: [list, watch]
  {{- end }}
  # Denials are also written as Events, because Helm, Flux and the garbage collector hide their messages.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Before the sweep deletes an object, pruneguard checks that the user who ran Helm may delete it.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if and (dig "flux" "enabled" true .Values.rbac) (not .Values.rbac.readOnly) }}
  # To have Flux send a refused delete again. A policy in own-rights.yaml limits what these patches change.
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations, kustomizations/status], verbs: [patch]}
  - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases, helmreleases/status], verbs: [patch]}
  {{- end }}
  {{- if and (dig "argocd" "enabled" true .Values.rbac) (not .Values.rbac.readOnly) }}
  # To have Argo CD go on with a sync after a refused prune, and send that again. A policy in own-rights.yaml limits this.
  - {apiGroups: [argoproj.io], resources: [applications, applicationsets], verbs: [patch]}
  {{- end }}
  {{- if not .Values.rbac.readOnly }}
  # To take back the TTL that it gave a hook Job, once that owns a claim. A policy in own-rights.yaml allows no more.
  - {apiGroups: [batch], resources: [jobs], verbs: [patch]}
  # To keep a deleted claim's volume, and to free it later. A policy in own-rights.yaml allows no more.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [patch]}
  {{- end }}
  # Update: to write the CA bundle, the paths and the server's own webhooks. Delete: for
  # `pruneguard retire` in one of its Pods.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [{{ if not .Values.rbac.readOnly }}mutatingwebhookconfigurations, {{ end }}validatingwebhookconfigurations]
    resourceNames: [pruneguard]
    verbs: [update, delete]
  {{- if include "pruneguard.policyReports" . }}
  # To publish the audit log, where these CRDs are installed.
  - apiGroups: [wgpolicyk8s.io]
    resources: [clusterpolicyreports, policyreports]
    verbs: [create, list]
  - apiGroups: [wgpolicyk8s.io]
    resources: [clusterpolicyreports, policyreports]
    resourceNames: [pruneguard]
    verbs: [update, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pruneguard
  labels: {app.kubernetes.io/name: pruneguard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pruneguard}
subjects:
  - {kind: ServiceAccount, name: pruneguard, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" . | nindent 2 }}
# RBAC cannot limit `create` to a name, so those rules have no resourceNames.
rules:
  # pruneguard's records, such as deferred deletes.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, update, delete]}
  # Leader election.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [pruneguard], verbs: [update]}
  {{- if ne .Values.tls.source "certManager" }}
  # The serving certificate.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [pruneguard-tls], verbs: [update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pruneguard
  {{- include "pruneguard.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pruneguard}
subjects:
  - {kind: ServiceAccount, name: pruneguard, namespace: {{ .Release.Namespace | quote }}}
