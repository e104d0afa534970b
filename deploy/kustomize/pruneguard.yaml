# Written by render.sh. Change the chart, not this file.
---
# Source: pruneguard/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pruneguard
  namespace: "pruneguard-system"
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  maxUnavailable: 1
  # A broken pruneguard must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pruneguard}

---
# Source: pruneguard/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pruneguard
  namespace: "pruneguard-system"
  labels: {app.kubernetes.io/name: pruneguard}
---
# Source: pruneguard/templates/configmaps.yaml
# This empty ConfigMap owns the Secret, the Lease and the records that the server creates, so that an
# uninstall removes them too.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pruneguard
  namespace: "pruneguard-system"
  labels: {app.kubernetes.io/name: pruneguard}
---
# Source: pruneguard/templates/configmaps.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: pruneguard-profiles
  namespace: "pruneguard-system"
  labels: {app.kubernetes.io/name: pruneguard}

---
# Source: pruneguard/templates/rbac-delete.yaml
# Lets pruneguard sweep what a Helm uninstall leaves behind, and carry out the deletes that it has deferred.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pruneguard-delete
  labels: {app.kubernetes.io/name: pruneguard}
rules:
  # For the sweep: finished hooks, and the Leases of Pods that have gone.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [delete]}
  # For deferred deletes: the objects that make up a controller, an API's backend or a hook.
  - {apiGroups: [""], resources: [configmaps, namespaces, secrets, serviceaccounts, services], verbs: [delete]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [delete]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [delete]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: [delete]
  # For deferred deletes: a release's claim that no reinstall has adopted. A policy in own-rights.yaml limits this.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [delete]}
  # For deferred deletes: the providers that the built-in profiles name.
  - {apiGroups: [argoproj.io], resources: [appprojects], verbs: [delete]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusterclasses], verbs: [delete]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [delete]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [delete]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [delete]}
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources:
      - awsclustercontrolleridentities
      - awsclusterroleidentities
      - awsclusterstaticidentities
      - azureclusteridentities
      - openstackclusteridentities
      - vsphereclusteridentities
    verbs: [delete]
---
# Source: pruneguard/templates/rbac.yaml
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
  # pruneguard reads every kind, because any object can be part of a cascade or carry a finalizer. It has no
  # `get` here, which would reach subresources such as nodes/proxy and pods/exec.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
  # Denials are also written as Events, because Helm, Flux and the garbage collector hide their messages.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Before the sweep deletes an object, pruneguard checks that the user who ran Helm may delete it.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # To have Flux send a refused delete again. A policy in own-rights.yaml limits what these patches change.
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations, kustomizations/status], verbs: [patch]}
  - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases, helmreleases/status], verbs: [patch]}
  # To have Argo CD go on with a sync after a refused prune, and send that again. A policy in own-rights.yaml limits this.
  - {apiGroups: [argoproj.io], resources: [applications, applicationsets], verbs: [patch]}
  # To take back the TTL that it gave a hook Job, once that owns a claim. A policy in own-rights.yaml allows no more.
  - {apiGroups: [batch], resources: [jobs], verbs: [patch]}
  # To keep a deleted claim's volume, and to free it later. A policy in own-rights.yaml allows no more.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [patch]}
  # Update: to write the CA bundle, the paths and the server's own webhooks. Delete: for
  # `pruneguard retire` in one of its Pods.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [pruneguard]
    verbs: [update, delete]
  # To publish the audit log, where these CRDs are installed.
  - apiGroups: [wgpolicyk8s.io]
    resources: [clusterpolicyreports, policyreports]
    verbs: [create, list]
  - apiGroups: [wgpolicyk8s.io]
    resources: [clusterpolicyreports, policyreports]
    resourceNames: [pruneguard]
    verbs: [update, delete]
---
# Source: pruneguard/templates/rbac-delete.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pruneguard-delete
  labels: {app.kubernetes.io/name: pruneguard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pruneguard-delete}
subjects:
  - {kind: ServiceAccount, name: pruneguard, namespace: "pruneguard-system"}

---
# Source: pruneguard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pruneguard
  labels: {app.kubernetes.io/name: pruneguard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pruneguard}
subjects:
  - {kind: ServiceAccount, name: pruneguard, namespace: "pruneguard-system"}
---
# Source: pruneguard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pruneguard
  namespace: "pruneguard-system"
  labels: {app.kubernetes.io/name: pruneguard}
# RBAC cannot limit `create` to a name, so those rules have no resourceNames.
rules:
  # pruneguard's records, such as deferred deletes.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, update, delete]}
  # Leader election.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [pruneguard], verbs: [update]}
  # The serving certificate.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [pruneguard-tls], verbs: [update]}
---
# Source: pruneguard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pruneguard
  namespace: "pruneguard-system"
  labels: {app.kubernetes.io/name: pruneguard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pruneguard}
subjects:
  - {kind: ServiceAccount, name: pruneguard, namespace: "pruneguard-system"}

---
# Source: pruneguard/templates/deployment.yaml
apiVersion: v1
kind: Service
metadata:
  name: pruneguard
  namespace: "pruneguard-system"
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  selector: {app.kubernetes.io/name: pruneguard}
  ports:
    - {name: https, port: 8443, targetPort: https}
---
# Source: pruneguard/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pruneguard
  namespace: "pruneguard-system"
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels: {app.kubernetes.io/name: pruneguard}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pruneguard
    spec:
      serviceAccountName: pruneguard
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: pruneguard}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: pruneguard}
      containers:
        - name: pruneguard
          image: "pruneguard:0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            limits:
              cpu: "2"
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 256Mi
          args:
            - serve
            - --listen=[$(POD_IP)]:8443
            - --namespace=pruneguard-system
            - --owner-config-map=pruneguard
            - --profiles=/etc/pruneguard/profiles
            - --failure-policy=Ignore
            - --shutdown-seconds=5
            - --keep-volumes-seconds=604800
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: https, containerPort: 8443}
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
# Source: pruneguard/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: pruneguard
  labels: {app.kubernetes.io/name: pruneguard}
webhooks:
  - name: hooks.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Ignore
    matchConditions:
    - expression: (has(object.type) && object.type == 'helm.sh/release.v1') || (has(object.metadata.annotations)
        && ('helm.sh/hook' in object.metadata.annotations || 'argocd.argoproj.io/hook'
        in object.metadata.annotations))
      name: hook-or-release
    - expression: '!(request.resource.resource in [''clusterroles'', ''clusterrolebindings'']
        && has(object.metadata.name) && object.metadata.name == ''pruneguard-retire'')'
      name: not-own
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
      - key: pruneguard.io/mode
        operator: In
        values:
        - enforce
        - audit
    reinvocationPolicy: Never
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - configmaps
      - pods
      - secrets
      - serviceaccounts
      scope: '*'
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobs
      scope: '*'
    - apiGroups:
      - rbac.authorization.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - clusterrolebindings
      - clusterroles
      - rolebindings
      - roles
      scope: '*'
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3

---
# Source: pruneguard/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: pruneguard
  labels: {app.kubernetes.io/name: pruneguard}
webhooks:
  - name: delete.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Ignore
    matchConditions:
    - expression: '!((request.resource.group + ''/'' + request.resource.resource) in [''/nodes'',
        ''certificates.k8s.io/certificatesigningrequests'', ''networking.k8s.io/ipaddresses'',
        ''resource.k8s.io/resourceslices'', ''storage.k8s.io/csinodes'', ''storage.k8s.io/volumeattachments''])
        && !(request.resource.group == ''rbac.authorization.k8s.io'' && oldObject != null
        && oldObject.metadata.name in [''pruneguard'', ''pruneguard-delete'', ''pruneguard-retire''])'
      name: not-churn-or-own
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
    rules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - '*'
      scope: Cluster
    - apiGroups:
      - application.giantswarm.io
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - apps
      scope: Namespaced
    - apiGroups:
      - argoproj.io
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - applications
      scope: Namespaced
    - apiGroups:
      - helm.toolkit.fluxcd.io
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - helmreleases
      scope: Namespaced
    - apiGroups:
      - kustomize.toolkit.fluxcd.io
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - kustomizations
      scope: Namespaced
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - name: labelled.delete.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Ignore
    matchConditions:
    - expression: '(request.resource.group + ''/'' + request.resource.resource) in [''/pods'',
        ''apps/replicasets''] || ((request.resource.group + ''/'' + request.resource.resource)
        == ''/secrets'' && oldObject != null && has(oldObject.type) && oldObject.type
        == ''helm.sh/release.v1'') ? has(request.userInfo.username) && request.userInfo.username
        in [''system:serviceaccount:kube-system:namespace-controller'', ''system:kube-controller-manager'']
        : !((request.resource.group + ''/'' + request.resource.resource) in [''/endpoints'',
        ''/events'', ''apps/controllerrevisions'', ''coordination.k8s.io/leases'', ''discovery.k8s.io/endpointslices'',
        ''events.k8s.io/events'', ''application.giantswarm.io/apps'', ''argoproj.io/applications'',
        ''helm.toolkit.fluxcd.io/helmreleases'', ''kustomize.toolkit.fluxcd.io/kustomizations''])'
      name: can-be-needed
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
      - key: pruneguard.io/mode
        operator: In
        values:
        - enforce
        - audit
    rules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - '*'
      scope: Namespaced
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
  - name: irreplaceable.protect.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Fail
    matchConditions:
    - expression: 'oldObject != null && ( (request.kind.group == '''' ? request.kind.kind
        : request.kind.kind + ''.'' + request.kind.group) in [''Cluster.cluster.x-k8s.io'']
        || (request.kind.kind + ''.'' + request.kind.group) in [''Backup.longhorn.io'',
        ''BackupVolume.longhorn.io'', ''CephBlockPool.ceph.rook.io'', ''CephBlockPoolRadosNamespace.ceph.rook.io'',
        ''CephCluster.ceph.rook.io'', ''CephFilesystem.ceph.rook.io'', ''CephFilesystemSubVolumeGroup.ceph.rook.io'',
        ''CephObjectStore.ceph.rook.io'', ''CephObjectZone.ceph.rook.io'', ''Cluster.postgresql.cnpg.io'',
        ''DataVolume.cdi.kubevirt.io'', ''Cluster.postgresql.k8s.enterprisedb.io'', ''Database.postgresql.k8s.enterprisedb.io'',
        ''Database.postgresql.cnpg.io'', ''Elasticsearch.elasticsearch.k8s.elastic.co'',
        ''Kafka.kafka.strimzi.io'', ''KafkaNodePool.kafka.strimzi.io'', ''KafkaTopic.kafka.strimzi.io'',
        ''ObjectBucketClaim.objectbucket.io'', ''PerconaPGCluster.pgv2.percona.com'',
        ''PerconaServerMongoDB.psmdb.percona.com'', ''PerconaServerMySQL.ps.percona.com'',
        ''PerconaXtraDBCluster.pxc.percona.com'', ''PostgresCluster.postgres-operator.crunchydata.com'',
        ''Terraform.infra.contrib.fluxcd.io'', ''VirtualMachine.kubevirt.io'', ''Volume.longhorn.io'',
        ''VolumeSnapshot.snapshot.storage.k8s.io'', ''postgresql.acid.zalan.do''] || ([''.azure.com'',
        ''.cnrm.cloud.google.com'', ''.services.k8s.aws''].exists(one, request.kind.group.endsWith(one))
        && ![''cnrm.cloud.google.com/deletion-policy'', ''serviceoperator.azure.com/reconcile-policy'',
        ''services.k8s.aws/deletion-policy''].exists(key, oldObject.metadata.?annotations[?key].orValue('''')
        in [''abandon'', ''detach-on-delete'', ''retain'', ''skip''])) || (request.kind.kind
        + ''.'' + request.kind.group == ''App.application.giantswarm.io'' && oldObject.?spec.?name.orValue('''').matches(
        ''^(cluster|release)-(aks|aws|azure|cloud-director|eks|gcp|openstack|proxmox|vsphere)$''))
        || (request.kind.group == '''' && request.kind.kind == ''PersistentVolumeClaim''
        && oldObject.?status.?phase.orValue('''') == ''Bound'' && !(has(oldObject.metadata.ownerReferences)
        && size(oldObject.metadata.ownerReferences) == 1 && oldObject.metadata.ownerReferences[0].kind
        in [''Pod'', ''Job'', ''PersistentVolumeClaim'', ''DataUpload'', ''DataDownload'',
        ''ReplicationSource''])) || (has(oldObject.metadata.finalizers) && ''finalizer.managedresource.crossplane.io''
        in oldObject.metadata.finalizers && oldObject.?spec.?managementPolicies.orValue([''*'']).exists(policy,
        policy == ''Delete'' || (policy == ''*'' && oldObject.?spec.?deletionPolicy.orValue('''')
        != ''Orphan''))))'
      name: irreplaceable
    - expression: oldObject != null && !has(oldObject.metadata.deletionTimestamp) && !(has(oldObject.metadata.annotations)
        && oldObject.metadata.annotations.exists(key, key == 'clusterctl.cluster.x-k8s.io/delete-for-move'
        || (key in ['pruneguard.io/confirm-delete', 'pruneguard.io/allow-delete'] && !oldObject.metadata.annotations[key].matches(r'(?i)^\s*([\x22\x27
        ]*<reason>[\x22\x27 ]*)?\s*$') && (key == 'pruneguard.io/allow-delete' || [oldObject.metadata.annotations[?'pruneguard.io/confirmed-for'].orValue('')].all(scope,
        !scope.endsWith(' reason=' + oldObject.metadata.annotations[key]) || (scope.contains(oldObject.metadata.?uid.orValue(''))
        && scope > 'until='))))))
      name: unconfirmed
    - expression: '!has(request.userInfo.username) || request.userInfo.username != ''system:serviceaccount:kube-system:namespace-controller'''
      name: not-with-its-namespace
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
      - key: pruneguard.io/mode
        operator: In
        values:
        - enforce
      - key: pruneguard.io/protect
        operator: In
        values:
        - "true"
    objectSelector:
      matchExpressions:
      - key: pruneguard.io/protect
        operator: NotIn
        values:
        - "true"
        - "false"
    rules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - '*'
      scope: Namespaced
    sideEffects: None
    timeoutSeconds: 3
  - name: labelled.protect.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Fail
    matchConditions:
    - expression: oldObject != null && !has(oldObject.metadata.deletionTimestamp) && !(has(oldObject.metadata.annotations)
        && oldObject.metadata.annotations.exists(key, key == 'clusterctl.cluster.x-k8s.io/delete-for-move'
        || (key in ['pruneguard.io/confirm-delete', 'pruneguard.io/allow-delete'] && !oldObject.metadata.annotations[key].matches(r'(?i)^\s*([\x22\x27
        ]*<reason>[\x22\x27 ]*)?\s*$') && (key == 'pruneguard.io/allow-delete' || [oldObject.metadata.annotations[?'pruneguard.io/confirmed-for'].orValue('')].all(scope,
        !scope.endsWith(' reason=' + oldObject.metadata.annotations[key]) || (scope.contains(oldObject.metadata.?uid.orValue(''))
        && scope > 'until='))))))
      name: unconfirmed
    - expression: '!((request.kind.group == '''' ? request.kind.kind : request.kind.kind
        + ''.'' + request.kind.group) in [''ControllerRevision.apps'', ''Endpoints'',
        ''EndpointSlice.discovery.k8s.io'', ''Event'', ''Event.events.k8s.io'', ''Job.batch'',
        ''Lease.coordination.k8s.io'', ''Node'', ''Pod'', ''ReplicaSet.apps'', ''ClusterPolicyReport.wgpolicyk8s.io'',
        ''PolicyReport.wgpolicyk8s.io''])'
      name: label-counts
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
      - key: pruneguard.io/mode
        operator: In
        values:
        - enforce
    objectSelector:
      matchExpressions:
      - key: pruneguard.io/protect
        operator: In
        values:
        - "true"
    rules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - '*'
      scope: Namespaced
    sideEffects: None
    timeoutSeconds: 3
  - name: cluster.protect.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Fail
    matchConditions:
    - expression: oldObject != null && !has(oldObject.metadata.deletionTimestamp) && !(has(oldObject.metadata.annotations)
        && oldObject.metadata.annotations.exists(key, key == 'clusterctl.cluster.x-k8s.io/delete-for-move'
        || (key in ['pruneguard.io/confirm-delete', 'pruneguard.io/allow-delete'] && !oldObject.metadata.annotations[key].matches(r'(?i)^\s*([\x22\x27
        ]*<reason>[\x22\x27 ]*)?\s*$') && (key == 'pruneguard.io/allow-delete' || [oldObject.metadata.annotations[?'pruneguard.io/confirmed-for'].orValue('')].all(scope,
        !scope.endsWith(' reason=' + oldObject.metadata.annotations[key]) || (scope.contains(oldObject.metadata.?uid.orValue(''))
        && scope > 'until='))))))
      name: unconfirmed
    - expression: '!((request.kind.group == '''' ? request.kind.kind : request.kind.kind
        + ''.'' + request.kind.group) in [''ControllerRevision.apps'', ''Endpoints'',
        ''EndpointSlice.discovery.k8s.io'', ''Event'', ''Event.events.k8s.io'', ''Job.batch'',
        ''Lease.coordination.k8s.io'', ''Node'', ''Pod'', ''ReplicaSet.apps'', ''ClusterPolicyReport.wgpolicyk8s.io'',
        ''PolicyReport.wgpolicyk8s.io''])'
      name: label-counts
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
    objectSelector:
      matchExpressions:
      - key: pruneguard.io/mode
        operator: In
        values:
        - enforce
      - key: pruneguard.io/protect
        operator: In
        values:
        - "true"
    rules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - '*'
      scope: Cluster
    sideEffects: None
    timeoutSeconds: 3
  - name: listed.protect.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Fail
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
      - key: pruneguard.io/mode
        operator: NotIn
        values:
        - audit
        - "off"
    objectSelector:
      matchExpressions:
      - key: pruneguard.io/protect
        operator: NotIn
        values:
        - "false"
    sideEffects: None
    timeoutSeconds: 3
  - name: observe.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Ignore
    matchConditions:
    - expression: has(request.userInfo.username) && request.userInfo.username.startsWith('system:serviceaccount:')
        && !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
      name: from-an-account
    - expression: request.operation != 'UPDATE' || (has(object.metadata.finalizers) &&
        request.resource.group != 'coordination.k8s.io' && object.metadata.finalizers.exists(f,
        !has(oldObject.metadata.finalizers) || !(f in oldObject.metadata.finalizers)))
      name: adds-finalizer
    - expression: request.operation != 'CREATE' || !(has(object.metadata.ownerReferences)
        || (has(object.type) && object.type == 'helm.sh/release.v1') || (has(object.metadata.labels)
        && 'kustomize.toolkit.fluxcd.io/name' in object.metadata.labels) || (has(object.metadata.annotations)
        && ['meta.helm.sh/release-name', 'helm.sh/hook', 'argocd.argoproj.io/tracking-id'].exists(key,
        key in object.metadata.annotations)))
      name: creates-unowned
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
      - key: pruneguard.io/mode
        operator: In
        values:
        - enforce
        - audit
    rules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - '*'
      scope: '*'
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - configmaps
      - secrets
      - services
      scope: Namespaced
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - name: marks.observe.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Ignore
    matchConditions:
    - expression: has(object.metadata) && ['labels', 'annotations'].exists(field, field
        in object.metadata && object.metadata[field].exists(key, key.matches('(?i)^prune.?guard')
        && !(key == 'pruneguard.io/mode' && object.metadata[field][key] in ['enforce',
        'audit', 'off']) && !(key in ['pruneguard.io/kept', 'pruneguard.io/kept-record',
        'pruneguard.io/restored']) && !(field == 'annotations' && key in ['pruneguard.io/allow-delete',
        'pruneguard.io/confirm-delete', 'pruneguard.io/confirmed-for', 'pruneguard.io/release'])
        && (oldObject == null || !(field in oldObject.metadata) || !(key in oldObject.metadata[field])
        || oldObject.metadata[field][key] != object.metadata[field][key])))
      name: sets-a-mark
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
    rules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - '*'
      scope: Cluster
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - name: protect-label.observe.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Ignore
    matchConditions:
    - expression: oldObject == null || !has(oldObject.metadata.labels) || !has(object.metadata.labels)
        || oldObject.metadata.labels != object.metadata.labels
      name: sets-the-label
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
    objectSelector:
      matchExpressions:
      - key: pruneguard.io/protect
        operator: Exists
      - key: pruneguard.io/protect
        operator: NotIn
        values:
        - "true"
        - "false"
    rules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - '*'
      scope: Namespaced
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
  - name: claims.observe.pruneguard.io
    clientConfig:
      service:
        name: pruneguard
        namespace: "pruneguard-system"
        port: 8443
    admissionReviewVersions:
    - v1
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - pruneguard-system
      - key: pruneguard.io/mode
        operator: In
        values:
        - enforce
    rules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - persistentvolumeclaims
      scope: Namespaced
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pruneguard-argocd
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-pruneguard
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username in ['system:serviceaccount:pruneguard-system:pruneguard',
        'system:serviceaccount:pruneguard-system:pruneguard-retire']
  matchConstraints:
    resourceRules:
    - apiGroups:
      - argoproj.io
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - applications
      - applicationsets
  validations:
  - expression: object.?spec == oldObject.?spec && object.metadata.?labels == oldObject.metadata.?labels
      && object.metadata.?finalizers == oldObject.metadata.?finalizers && object.metadata.?ownerReferences
      == oldObject.metadata.?ownerReferences && [variables.old, variables.new].all(one,
      one.all(key, key in variables.requests || variables.old[?key] == variables.new[?key]))
      && [oldObject.?status.orValue({}), object.?status.orValue({})].all(one, one.all(key,
      key == 'operationState' || oldObject.?status[?key] == object.?status[?key]))
    message: pruneguard may only request a refresh, and start a sync.
    reason: Forbidden
  - expression: variables.startsNothing || ( (!has(oldObject.operation) || variables.state.?phase.orValue('')
      == 'Running') && variables.pinned.all(key, key in variables.result && variables.nextSync[?key]
      == variables.result[?key]) && [variables.lastSync, variables.nextSync].all(one,
      one.all(key, key in variables.pinned || key in ['prune', 'resources', 'dryRun']
      || variables.lastSync[?key] == variables.nextSync[?key])) && [variables.last,
      variables.next].all(one, one.all(key, key in ['sync', 'info'] || (key == 'retry'
      && !(key in variables.next)) || variables.last[?key] == variables.next[?key]))
      && object.?status.?operationState.orValue({}).all(key, key in ['phase', 'startedAt',
      'operation']) && object.?status.?operationState.?operation == object.?operation
      && object.status.operationState.phase == 'Running' && object.status.operationState.startedAt
      >= variables.state.startedAt)
    message: pruneguard may start no sync but with the revisions, sources and options
      of the last one.
    reason: Forbidden
  - expression: variables.startsNothing || (size(variables.nextSync.?resources.orValue([]))
      > 0 && variables.nextSync.resources.all(one, (one.?group.orValue('') + '/' + one.kind
      + '/' + one.?namespace.orValue('') + '/' + one.name) in variables.toPrune)) ||
      (variables.state.?phase.orValue('') in ['Running', 'Failed', 'Error'] && ['resources',
      'dryRun'].all(key, variables.lastSync[?key] == variables.nextSync[?key]))
    message: pruneguard may only repeat a sync that has not succeeded, or prune what
      has left Git.
    reason: Forbidden
  variables:
  - expression: '[''argocd.argoproj.io/refresh'', ''argocd.argoproj.io/application-set-refresh'',
      ''pruneguard.io/refresh-requested-at'']'
    name: requests
  - expression: oldObject.metadata.?annotations.orValue({})
    name: old
  - expression: object.metadata.?annotations.orValue({})
    name: new
  - expression: object.?operation == oldObject.?operation && object.?status.?operationState
      == oldObject.?status.?operationState
    name: startsNothing
  - expression: dyn(oldObject.?status.?operationState.orValue({}))
    name: state
  - expression: dyn(variables.state.?operation.orValue({}))
    name: last
  - expression: dyn(variables.state.?syncResult.orValue({}))
    name: result
  - expression: 'size(variables.result.?sources.orValue([])) > 0 ? [''sources'', ''revisions'']
      : [''source'', ''revision'']'
    name: pinned
  - expression: dyn(object.?operation.orValue({}))
    name: next
  - expression: dyn(variables.last.?sync.orValue({}))
    name: lastSync
  - expression: dyn(variables.next.?sync.orValue({}))
    name: nextSync
  - expression: (oldObject.?status.?resources.orValue([]).filter(one, one.?requiresPruning.orValue(false))
      + variables.result.?resources.orValue([]).filter(one, one.?status.orValue('')
      == 'PruneSkipped')).map(one, one.?group.orValue('') + '/' + one.kind + '/' + one.?namespace.orValue('')
      + '/' + one.name)
    name: toPrune
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pruneguard-deletes
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-pruneguard
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username in ['system:serviceaccount:pruneguard-system:pruneguard',
        'system:serviceaccount:pruneguard-system:pruneguard-retire']
  matchConstraints:
    resourceRules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - '*'
  validations:
  - expression: variables.isOwn || variables.mode == 'enforce' || (!(variables.mode
      in ['audit', 'off']) && variables.isOfRelease && !(false && variables.inNamespace))
    message: pruneguard may not delete this object, as it has not opted in.
    reason: Forbidden
  - expression: variables.resource != 'persistentvolumeclaims' || (variables.mode ==
      'enforce' && variables.isOfRelease)
    message: pruneguard may delete no claim but that of a Helm release, in an enforced
      namespace.
    reason: Forbidden
  variables:
  - expression: request.resource.resource
    name: resource
  - expression: has(oldObject.metadata.namespace) || variables.resource == 'namespaces'
    name: inNamespace
  - expression: 'has(oldObject.metadata.namespace) ? namespaceObject.metadata.?labels.orValue({})
      : oldObject.metadata.?labels.orValue({})'
    name: labels
  - expression: 'has(oldObject.metadata.namespace) ? namespaceObject.metadata.?annotations.orValue({})
      : oldObject.metadata.?annotations.orValue({})'
    name: annotations
  - expression: 'variables.labels[?''pruneguard.io/mode''].orValue('''') in [''enforce'',
      ''audit'', ''off''] ? variables.labels[''pruneguard.io/mode''] : variables.annotations[?''pruneguard.io/mode''].orValue('''')'
    name: mode
  - expression: 'oldObject.metadata.?namespace.orValue('''') == ''pruneguard-system''
      ? variables.resource == ''configmaps'' && oldObject.metadata.?labels[?''pruneguard.io/record''].hasValue()
      : oldObject.metadata.name == ''pruneguard'' && request.resource.group in [''admissionregistration.k8s.io'',
      ''wgpolicyk8s.io'']'
    name: isOwn
  - expression: oldObject.metadata.?namespace.orValue('') != 'pruneguard-system' &&
      ( oldObject.metadata.?annotations.orValue({}).exists(key, key in ['meta.helm.sh/release-name',
      'helm.sh/hook']) || (variables.resource == 'secrets' && oldObject.?type.orValue('')
      == 'helm.sh/release.v1') || (variables.resource == 'leases' && 'meta.helm.sh/release-name'
      in variables.annotations))
    name: isOfRelease
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pruneguard-flux
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-pruneguard
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username in ['system:serviceaccount:pruneguard-system:pruneguard',
        'system:serviceaccount:pruneguard-system:pruneguard-retire']
  matchConstraints:
    resourceRules:
    - apiGroups:
      - helm.toolkit.fluxcd.io
      - kustomize.toolkit.fluxcd.io
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - helmreleases
      - helmreleases/status
      - kustomizations
      - kustomizations/status
  validations:
  - expression: variables.specs.all(one, one.all(key, key == 'uninstall' || variables.specs[0][?key]
      == variables.specs[1][?key])) && object.metadata.?labels == oldObject.metadata.?labels
      && object.metadata.?finalizers == oldObject.metadata.?finalizers && object.metadata.?ownerReferences
      == oldObject.metadata.?ownerReferences && variables.old.all(key, key == variables.mark
      || key in variables.new) && variables.new.all(key, key == variables.mark || key
      in variables.requests || variables.old[?key] == variables.new[?key])
    message: pruneguard may only request a reconciliation, and change a Kustomization's
      status.
    reason: Forbidden
  - expression: variables.uninstalls.all(one, one.all(key, key in ['disableWait', 'deletionPropagation']
      || variables.uninstalls[0][?key] == variables.uninstalls[1][?key])) && variables.uninstalls[0].?deletionPropagation.orValue('background')
      == variables.uninstalls[1].?deletionPropagation.orValue('background')
    message: pruneguard may change nothing of a HelmRelease's spec but uninstall.disableWait.
    reason: Forbidden
  - expression: request.resource.resource != 'helmreleases' || object.?status == oldObject.?status
      || (object.status.all(key, oldObject.status[?key] == object.status[?key] || (key
      == 'storageNamespace' && object.status[key] == object.spec.?storageNamespace.orValue(object.metadata.namespace)))
      && oldObject.status.all(key, key in object.status || key == 'storageNamespace'))
    message: pruneguard may only remove storageNamespace from a HelmRelease's status,
      or set it as the spec says.
    reason: Forbidden
  variables:
  - expression: '[''reconcile.fluxcd.io/requestedAt'', ''reconcile.fluxcd.io/resetAt'']'
    name: requests
  - expression: '''pruneguard.io/wait-disabled-for'''
    name: mark
  - expression: '[dyn(oldObject.?spec.orValue({})), dyn(object.?spec.orValue({}))]'
    name: specs
  - expression: variables.specs.map(one, dyn(one.?uninstall.orValue({})))
    name: uninstalls
  - expression: oldObject.metadata.?annotations.orValue({})
    name: old
  - expression: object.metadata.?annotations.orValue({})
    name: new
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pruneguard-jobs
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-pruneguard
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username in ['system:serviceaccount:pruneguard-system:pruneguard',
        'system:serviceaccount:pruneguard-system:pruneguard-retire']
  matchConstraints:
    resourceRules:
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - jobs
  validations:
  - expression: variables.old[?'pruneguard.io/hardened'].orValue('').contains('ttlSecondsAfterFinished=')
      && variables.oldSpec.all(key, key == 'ttlSecondsAfterFinished' || key in variables.newSpec)
      && variables.newSpec.all(key, variables.oldSpec[?key] == variables.newSpec[?key])
      && object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?finalizers
      == oldObject.metadata.?finalizers && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      && [variables.old, variables.new].all(one, one.all(key, key == 'pruneguard.io/hardened'
      || variables.old[?key] == variables.new[?key]))
    message: pruneguard may only take back the TTL that it gave a Job.
    reason: Forbidden
  variables:
  - expression: dyn(oldObject.spec)
    name: oldSpec
  - expression: dyn(object.spec)
    name: newSpec
  - expression: oldObject.metadata.?annotations.orValue({})
    name: old
  - expression: object.metadata.?annotations.orValue({})
    name: new
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pruneguard-own-namespace
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-pruneguard
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username in ['system:serviceaccount:pruneguard-system:pruneguard',
        'system:serviceaccount:pruneguard-system:pruneguard-retire']
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: pruneguard-system
    resourceRules:
    - apiGroups:
      - ""
      - coordination.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - configmaps
      - leases
      - secrets
  validations:
  - expression: request.resource.resource != 'configmaps' || (object.metadata.?labels[?'pruneguard.io/record'].hasValue()
      && (oldObject == null || oldObject.metadata.?labels[?'pruneguard.io/record'].hasValue()))
    message: pruneguard may write no ConfigMaps but its records.
    reason: Forbidden
  - expression: request.resource.resource != 'secrets' || (object.metadata.name == 'pruneguard-tls'
      && object.type != 'kubernetes.io/service-account-token')
    message: pruneguard may write no Secret but its certificate.
    reason: Forbidden
  - expression: request.resource.resource != 'leases' || object.metadata.name == 'pruneguard'
    message: pruneguard may write no Lease but its own.
    reason: Forbidden
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pruneguard-volumes
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-pruneguard
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username in ['system:serviceaccount:pruneguard-system:pruneguard',
        'system:serviceaccount:pruneguard-system:pruneguard-retire']
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - persistentvolumes
  validations:
  - expression: variables.specs.all(one, one.all(key, key == 'persistentVolumeReclaimPolicy'
      || variables.specs[0][?key] == variables.specs[1][?key])) && variables.labels.all(one,
      one.all(key, key == 'pruneguard.io/kept' || variables.labels[0][?key] == variables.labels[1][?key]))
      && variables.annotations.all(one, one.all(key, key == 'pruneguard.io/kept-record'
      || variables.annotations[0][?key] == variables.annotations[1][?key])) && object.metadata.?finalizers
      == oldObject.metadata.?finalizers && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    message: pruneguard may change nothing of a volume but its reclaim policy and its
      own marks.
    reason: Forbidden
  - expression: variables.labels[0][?'pruneguard.io/kept'].orValue('') == oldObject.metadata.uid
      || (oldObject.spec.persistentVolumeReclaimPolicy != 'Retain' && object.spec.persistentVolumeReclaimPolicy
      == 'Retain')
    message: pruneguard may only retain a volume, or change one that it has retained
      itself.
    reason: Forbidden
  variables:
  - expression: '[dyn(oldObject.spec), dyn(object.spec)]'
    name: specs
  - expression: '[oldObject.metadata.?labels.orValue({}), object.metadata.?labels.orValue({})]'
    name: labels
  - expression: '[oldObject.metadata.?annotations.orValue({}), object.metadata.?annotations.orValue({})]'
    name: annotations
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pruneguard-writes
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-pruneguard
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username in ['system:serviceaccount:pruneguard-system:pruneguard',
        'system:serviceaccount:pruneguard-system:pruneguard-retire']
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - events
    - apiGroups:
      - wgpolicyk8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - '*'
    - apiGroups:
      - admissionregistration.k8s.io
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
  validations:
  - expression: request.resource.group != '' || (object.metadata.name.startsWith('pruneguard.')
      && object.?source.?component.orValue('') == 'pruneguard')
    message: pruneguard may write no Events but its own.
    reason: Forbidden
  - expression: request.resource.group != 'wgpolicyk8s.io' || object.metadata.name ==
      'pruneguard'
    message: pruneguard may write no PolicyReports but its own.
    reason: Forbidden
  - expression: '!has(object.webhooks) || object.webhooks.all(new, oldObject.?webhooks.orValue([]).exists(old,
      old.clientConfig.?url == new.clientConfig.?url && old.clientConfig.?service.?name
      == new.clientConfig.?service.?name && old.clientConfig.?service.?namespace ==
      new.clientConfig.?service.?namespace))'
    message: pruneguard may not point a webhook at another server.
    reason: Forbidden
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pruneguard-argocd
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  policyName: pruneguard-argocd
  validationActions: [Deny]
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pruneguard-deletes
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  policyName: pruneguard-deletes
  validationActions: [Deny]
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pruneguard-flux
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  policyName: pruneguard-flux
  validationActions: [Deny]
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pruneguard-jobs
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  policyName: pruneguard-jobs
  validationActions: [Deny]
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pruneguard-own-namespace
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  policyName: pruneguard-own-namespace
  validationActions: [Deny]
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pruneguard-volumes
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  policyName: pruneguard-volumes
  validationActions: [Deny]
---
# Source: pruneguard/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pruneguard-writes
  labels: {app.kubernetes.io/name: pruneguard}
spec:
  policyName: pruneguard-writes
  validationActions: [Deny]
