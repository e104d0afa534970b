{{- /*
The server adds the caBundle, the paths, and webhooks of its own for the namespaces that opted-in objects depend on.
It changes no field that is set here, so applying this again disturbs nothing.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "pruneguard.configuration" . | nindent 2 }}
webhooks:
  # Cluster-scoped objects and cascade roots, which can take opted-in objects with them from anywhere.
  - name: delete.pruneguard.io
    {{- include "pruneguard.call" (list . "/delete" .Values.failurePolicy) | nindent 4 }}
    {{- include "pruneguard.everywhere" . | nindent 4 }}
    rules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Cluster}
      {{- range $group, $resource := dict "application.giantswarm.io" "apps" "argoproj.io" "applications" "helm.toolkit.fluxcd.io" "helmreleases" "kustomize.toolkit.fluxcd.io" "kustomizations" }}
      - {operations: [DELETE], apiGroups: [{{ $group }}], apiVersions: ["*"], resources: [{{ $resource }}], scope: Namespaced}
      {{- end }}
    matchConditions:
      - name: not-churn-or-own
        expression: >-
          !((request.resource.group + '/' + request.resource.resource) in ['/nodes',
          'certificates.k8s.io/certificatesigningrequests', 'networking.k8s.io/ipaddresses',
          'resource.k8s.io/resourceslices', 'storage.k8s.io/csinodes', 'storage.k8s.io/volumeattachments']) &&
          !(request.resource.group == 'rbac.authorization.k8s.io' && oldObject != null &&
          oldObject.metadata.name in ['pruneguard', 'pruneguard-delete'])
  # The rest of an opted-in namespace. Pods and ReplicaSets count only when the namespace is being emptied.
  - name: labelled.delete.pruneguard.io
    {{- include "pruneguard.call" (list . "/delete" .Values.failurePolicy) | nindent 4 }}
    {{- include "pruneguard.optedIn" . | nindent 4 }}
    rules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Namespaced}
    matchConditions:
      - name: can-be-needed
        expression: >-
          (request.resource.group + '/' + request.resource.resource) in ['/pods', 'apps/replicasets'] ?
          has(request.userInfo.username) && request.userInfo.username in
          ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'] :
          (request.resource.group + '/' + request.resource.resource) == '/secrets' ?
          !(oldObject != null && has(oldObject.type) && oldObject.type == 'helm.sh/release.v1') :
          !((request.resource.group + '/' + request.resource.resource) in ['/endpoints', '/events',
          'apps/controllerrevisions', 'coordination.k8s.io/leases', 'discovery.k8s.io/endpointslices',
          'events.k8s.io/events', 'application.giantswarm.io/apps', 'argoproj.io/applications',
          'helm.toolkit.fluxcd.io/helmreleases', 'kustomize.toolkit.fluxcd.io/kustomizations'])
  # Learns which controller adds which finalizer. It never refuses, so it never fails closed.
  - name: observe.pruneguard.io
    {{- include "pruneguard.call" (list . "/observe" "Ignore") | nindent 4 }}
    {{- include "pruneguard.optedIn" . | nindent 4 }}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: "*"}
    matchConditions:
      - name: adds-finalizer
        expression: >-
          has(object.metadata.finalizers) && request.resource.group != 'coordination.k8s.io' &&
          has(request.userInfo.username) && request.userInfo.username.startsWith('system:serviceaccount:') &&
          !request.userInfo.username.startsWith('system:serviceaccount:kube-system:') &&
          object.metadata.finalizers.exists(f,
          !has(oldObject.metadata.finalizers) || !(f in oldObject.metadata.finalizers))
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "pruneguard.configuration" . | nindent 2 }}
webhooks:
  - name: hooks.pruneguard.io
    {{- include "pruneguard.call" (list . "/hooks" .Values.failurePolicy) | nindent 4 }}
    {{- include "pruneguard.optedIn" . | nindent 4 }}
    reinvocationPolicy: Never
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: ["*"]
        resources: [configmaps, pods, secrets, serviceaccounts]
        scope: "*"
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: ["*"], resources: [jobs], scope: "*"}
      - operations: [CREATE, UPDATE]
        apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        resources: [clusterrolebindings, clusterroles, rolebindings, roles]
        scope: "*"
    matchConditions:
      - name: hook-or-release
        expression: >-
          (has(object.type) && object.type == 'helm.sh/release.v1') || (has(object.metadata.annotations) &&
          ('helm.sh/hook' in object.metadata.annotations ||
          'argocd.argoproj.io/hook' in object.metadata.annotations))
