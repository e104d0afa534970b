# Which requests the API server sends to pruneguard.
#
# This file is the only source of these webhooks. templates/webhooks.yaml renders it, and the server reads it
# through a symbolic link in webhook/controllers/registration/. Each adds the clientConfig, and fills in:
#
#   ${namespace}         pruneguard's own
#   ${failurePolicy}     as the user has chosen it
#   ${protectionPolicy}  Fail, or Ignore if pruneguard only audits
#   ${profileKinds}      the kinds that the user's profiles call irreplaceable, each as: , 'Kind.group'
#
# Under the failure policy Fail, an error in a condition refuses the request. So a condition checks that an
# optional field is there before it reads the field.

validating:
  # Deletes of cluster-scoped objects, and of the cascade roots in the built-in profiles. These can take
  # opted-in objects with them from any namespace.
  - name: delete.pruneguard.io
    <<: &call
      admissionReviewVersions: [v1]
      sideEffects: NoneOnDryRun
      timeoutSeconds: 3
    # A denial that comes after this is lost. A review takes at most half, and the rest is for a busy node.
    timeoutSeconds: &delete-timeout 10
    failurePolicy: "${failurePolicy}"
    namespaceSelector:
      matchExpressions:
        - &not-exempt {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "${namespace}"]}
    rules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Cluster}
      - &root
        operations: [DELETE]
        apiGroups: [application.giantswarm.io]
        apiVersions: ["*"]
        resources: [apps]
        scope: Namespaced
      - {<<: *root, apiGroups: [argoproj.io], resources: [applications]}
      - {<<: *root, apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases]}
      - {<<: *root, apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations]}
    # Leaves out the kinds that come and go all the time, and pruneguard's own RBAC.
    matchConditions:
      - name: not-churn-or-own
        expression: >-
          !((request.resource.group + '/' + request.resource.resource) in ['/nodes',
          'certificates.k8s.io/certificatesigningrequests', 'networking.k8s.io/ipaddresses',
          'resource.k8s.io/resourceslices', 'storage.k8s.io/csinodes', 'storage.k8s.io/volumeattachments']) &&
          !(request.resource.group == 'rbac.authorization.k8s.io' && oldObject != null &&
          oldObject.metadata.name in ['pruneguard', 'pruneguard-delete', 'pruneguard-retire'])

  # The other deletes in an opted-in namespace.
  - name: labelled.delete.pruneguard.io
    <<: *call
    timeoutSeconds: *delete-timeout
    failurePolicy: "${failurePolicy}"
    namespaceSelector: &opted-in
      matchExpressions:
        - *not-exempt
        - {key: pruneguard.io/mode, operator: In, values: [enforce, audit]}
    rules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Namespaced}
    # Pods, ReplicaSets and Helm's release records match only when the namespace controller is emptying their
    # namespace. Left out are the kinds that come and go all the time, and the roots that are matched above.
    matchConditions:
      - name: can-be-needed
        expression: >-
          (request.resource.group + '/' + request.resource.resource) in ['/pods', 'apps/replicasets'] ||
          ((request.resource.group + '/' + request.resource.resource) == '/secrets' &&
          oldObject != null && has(oldObject.type) && oldObject.type == 'helm.sh/release.v1') ?
          has(request.userInfo.username) && request.userInfo.username in
          ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'] :
          !((request.resource.group + '/' + request.resource.resource) in ['/endpoints', '/events',
          'apps/controllerrevisions', 'coordination.k8s.io/leases', 'discovery.k8s.io/endpointslices',
          'events.k8s.io/events', 'application.giantswarm.io/apps', 'argoproj.io/applications',
          'helm.toolkit.fluxcd.io/helmreleases', 'kustomize.toolkit.fluxcd.io/kustomizations'])

  # The next four fail closed, so that protection holds while no replica answers. They select all that may be
  # protected as far as the request itself shows, and a replica that answers lets through what is not.
  #
  # They are in the same configuration as the rest, so whatever switches pruneguard off removes them too. The
  # server adds no copies of them, because a rollback to version 0.1.0 would leave those behind.

  # Deletes of the irreplaceable kinds in a protected namespace. This follows the built-in profiles.
  - name: irreplaceable.protect.pruneguard.io
    <<: &fail-closed
      admissionReviewVersions: [v1]
      sideEffects: None
      timeoutSeconds: 3
      failurePolicy: "${protectionPolicy}"
      rules:
        - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - *not-exempt
        - &enforced {key: pruneguard.io/mode, operator: In, values: [enforce]}
        - &protected {key: pruneguard.io/protect, operator: In, values: ["true"]}
    objectSelector:
      matchExpressions:
        - {key: pruneguard.io/protect, operator: NotIn, values: ["true", "false"]}
    matchConditions:
      - name: irreplaceable
        expression: >-
          oldObject != null && (
          (request.kind.group == '' ? request.kind.kind : request.kind.kind + '.' + request.kind.group)
          in ['Cluster.cluster.x-k8s.io'${profileKinds}] ||
          (request.kind.kind + '.' + request.kind.group) in ['Backup.longhorn.io', 'BackupVolume.longhorn.io',
          'CephBlockPool.ceph.rook.io', 'CephBlockPoolRadosNamespace.ceph.rook.io', 'CephCluster.ceph.rook.io',
          'CephFilesystem.ceph.rook.io', 'CephFilesystemSubVolumeGroup.ceph.rook.io', 'CephObjectStore.ceph.rook.io',
          'CephObjectZone.ceph.rook.io', 'Cluster.postgresql.cnpg.io', 'DataVolume.cdi.kubevirt.io',
          'Cluster.postgresql.k8s.enterprisedb.io', 'Database.postgresql.k8s.enterprisedb.io',
          'Database.postgresql.cnpg.io', 'Elasticsearch.elasticsearch.k8s.elastic.co', 'Kafka.kafka.strimzi.io',
          'KafkaNodePool.kafka.strimzi.io', 'KafkaTopic.kafka.strimzi.io', 'ObjectBucketClaim.objectbucket.io',
          'PerconaPGCluster.pgv2.percona.com', 'PerconaServerMongoDB.psmdb.percona.com',
          'PerconaServerMySQL.ps.percona.com', 'PerconaXtraDBCluster.pxc.percona.com',
          'PostgresCluster.postgres-operator.crunchydata.com', 'Terraform.infra.contrib.fluxcd.io',
          'VirtualMachine.kubevirt.io', 'Volume.longhorn.io', 'VolumeSnapshot.snapshot.storage.k8s.io',
          'postgresql.acid.zalan.do'] ||
          (['.azure.com', '.cnrm.cloud.google.com', '.services.k8s.aws'].exists(one, request.kind.group.endsWith(one)) &&
          !['cnrm.cloud.google.com/deletion-policy', 'serviceoperator.azure.com/reconcile-policy',
          'services.k8s.aws/deletion-policy'].exists(key, oldObject.metadata.?annotations[?key].orValue('') in
          ['abandon', 'detach-on-delete', 'retain', 'skip'])) ||
          (request.kind.kind + '.' + request.kind.group == 'App.application.giantswarm.io' &&
          oldObject.?spec.?name.orValue('').matches(
          '^(cluster|release)-(aks|aws|azure|cloud-director|eks|gcp|openstack|proxmox|vsphere)$')) ||
          (request.kind.group == '' && request.kind.kind == 'PersistentVolumeClaim' &&
          oldObject.?status.?phase.orValue('') == 'Bound' &&
          !(has(oldObject.metadata.ownerReferences) && size(oldObject.metadata.ownerReferences) == 1 &&
          oldObject.metadata.ownerReferences[0].kind in
          ['Pod', 'Job', 'PersistentVolumeClaim', 'DataUpload', 'DataDownload', 'ReplicationSource'])) ||
          (has(oldObject.metadata.finalizers) &&
          'finalizer.managedresource.crossplane.io' in oldObject.metadata.finalizers &&
          oldObject.?spec.?managementPolicies.orValue(['*']).exists(policy, policy == 'Delete' ||
          (policy == '*' && oldObject.?spec.?deletionPolicy.orValue('') != 'Orphan'))))
      # The annotation needs no server. It does not count if it is empty, or holds the placeholder <reason>.
      # Nor does it if `pruneguard confirm` wrote it for another UID, as on an object from a backup.
      - &unconfirmed
        name: unconfirmed
        expression: >-
          oldObject != null && !has(oldObject.metadata.deletionTimestamp) &&
          !(has(oldObject.metadata.annotations) && oldObject.metadata.annotations.exists(key,
          key == 'clusterctl.cluster.x-k8s.io/delete-for-move' ||
          (key in ['pruneguard.io/confirm-delete', 'pruneguard.io/allow-delete'] &&
          !oldObject.metadata.annotations[key].matches(r'(?i)^\s*([\x22\x27 ]*<reason>[\x22\x27 ]*)?\s*$') &&
          (key == 'pruneguard.io/allow-delete' ||
          [oldObject.metadata.annotations[?'pruneguard.io/confirmed-for'].orValue('')].all(scope,
          !scope.endsWith(' reason=' + oldObject.metadata.annotations[key]) ||
          (scope.contains(oldObject.metadata.?uid.orValue('')) && scope > 'until='))))))
      # The Namespace's own delete has passed cluster.protect.pruneguard.io, so what is in it may follow.
      - name: not-with-its-namespace
        expression: >-
          !has(request.userInfo.username) ||
          request.userInfo.username != 'system:serviceaccount:kube-system:namespace-controller'

  # Deletes of objects that are labelled themselves, in an enforced namespace.
  - name: labelled.protect.pruneguard.io
    <<: *fail-closed
    namespaceSelector: {matchExpressions: [*not-exempt, *enforced]}
    objectSelector: {matchExpressions: [*protected]}
    matchConditions:
      - *unconfirmed
      # Kubernetes copies labels to these kinds, and deletes them in its daily work.
      - &label-counts
        name: label-counts
        expression: >-
          !((request.kind.group == '' ? request.kind.kind : request.kind.kind + '.' + request.kind.group) in
          ['ControllerRevision.apps', 'Endpoints', 'EndpointSlice.discovery.k8s.io', 'Event',
          'Event.events.k8s.io', 'Job.batch', 'Lease.coordination.k8s.io', 'Node', 'Pod', 'ReplicaSet.apps',
          'ClusterPolicyReport.wgpolicyk8s.io', 'PolicyReport.wgpolicyk8s.io'])

  # Deletes of Namespaces and other cluster-scoped objects that have both labels.
  - name: cluster.protect.pruneguard.io
    <<: *fail-closed
    rules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Cluster}
    namespaceSelector: {matchExpressions: [*not-exempt]}
    objectSelector: {matchExpressions: [*enforced, *protected]}
    matchConditions: [*unconfirmed, *label-counts]

  # Deletes of what is protected although the request does not show it, such as a CRD with a protected instance.
  # The server adds the rules and the conditions, which list those objects by UID. Until then it matches nothing.
  - name: listed.protect.pruneguard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 3
    failurePolicy: "${protectionPolicy}"
    namespaceSelector:
      matchExpressions:
        - *not-exempt
        - {key: pruneguard.io/mode, operator: NotIn, values: [audit, "off"]}
    objectSelector:
      matchExpressions:
        - {key: pruneguard.io/protect, operator: NotIn, values: ["false"]}

  # Updates by which a ServiceAccount adds a finalizer, from which pruneguard learns the finalizer's controller.
  # Also the objects that one creates with no owner, which are left over once its Helm release has gone.
  # This webhook and the next three never refuse a request, so they never fail closed.
  - name: observe.pruneguard.io
    <<: *call
    failurePolicy: Ignore
    namespaceSelector: *opted-in
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: "*"}
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: ["*"]
        resources: [configmaps, secrets, services]
        scope: Namespaced
    matchConditions:
      - name: from-an-account
        expression: >-
          has(request.userInfo.username) && request.userInfo.username.startsWith('system:serviceaccount:') &&
          !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
      - name: adds-finalizer
        expression: >-
          request.operation != 'UPDATE' ||
          (has(object.metadata.finalizers) && request.resource.group != 'coordination.k8s.io' &&
          object.metadata.finalizers.exists(f,
          !has(oldObject.metadata.finalizers) || !(f in oldObject.metadata.finalizers)))
      # What Helm, Flux or Argo CD applies is left out.
      - name: creates-unowned
        expression: >-
          request.operation != 'CREATE' || !(has(object.metadata.ownerReferences) ||
          (has(object.type) && object.type == 'helm.sh/release.v1') ||
          (has(object.metadata.labels) && 'kustomize.toolkit.fluxcd.io/name' in object.metadata.labels) ||
          (has(object.metadata.annotations) && ['meta.helm.sh/release-name', 'helm.sh/hook',
          'argocd.argoproj.io/tracking-id'].exists(key, key in object.metadata.annotations)))

  # Writes that put a label or an annotation which looks like pruneguard's on a Namespace or another
  # cluster-scoped object. The server warns if it is mistyped. A valid mode is left out, so that switching a
  # namespace off never waits for pruneguard.
  - name: marks.observe.pruneguard.io
    <<: *call
    failurePolicy: Ignore
    namespaceSelector: {matchExpressions: [*not-exempt]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Cluster}
    matchConditions:
      - name: sets-a-mark
        expression: >-
          has(object.metadata) && ['labels', 'annotations'].exists(field, field in object.metadata &&
          object.metadata[field].exists(key, key.matches('(?i)^prune.?guard') &&
          !(key == 'pruneguard.io/mode' && object.metadata[field][key] in ['enforce', 'audit', 'off']) &&
          !(key in ['pruneguard.io/kept', 'pruneguard.io/kept-record', 'pruneguard.io/restored']) &&
          !(field == 'annotations' && key in ['pruneguard.io/allow-delete', 'pruneguard.io/confirm-delete',
          'pruneguard.io/confirmed-for', 'pruneguard.io/release']) &&
          (oldObject == null || !(field in oldObject.metadata) || !(key in oldObject.metadata[field]) ||
          oldObject.metadata[field][key] != object.metadata[field][key])))

  # The same for a namespaced object whose protect label has a value that does not count.
  - name: protect-label.observe.pruneguard.io
    <<: *call
    failurePolicy: Ignore
    namespaceSelector: {matchExpressions: [*not-exempt]}
    objectSelector:
      matchExpressions:
        - {key: pruneguard.io/protect, operator: Exists}
        - {key: pruneguard.io/protect, operator: NotIn, values: ["true", "false"]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Namespaced}
    matchConditions:
      - name: sets-the-label
        expression: >-
          oldObject == null || !has(oldObject.metadata.labels) || !has(object.metadata.labels) ||
          oldObject.metadata.labels != object.metadata.labels

  # New claims in an enforced namespace. The server warns if a volume is kept for a claim of that name.
  - name: claims.observe.pruneguard.io
    <<: *call
    failurePolicy: Ignore
    namespaceSelector: {matchExpressions: [*not-exempt, *enforced]}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: ["*"], resources: [persistentvolumeclaims], scope: Namespaced}

mutating:
  # Writes of Helm and Argo CD hooks, and of Helm's release records.
  - name: hooks.pruneguard.io
    <<: *call
    failurePolicy: "${failurePolicy}"
    namespaceSelector: *opted-in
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
      # The uninstall has to work while no server answers.
      - name: not-own
        expression: >-
          !(request.resource.resource in ['clusterroles', 'clusterrolebindings'] &&
          has(object.metadata.name) && object.metadata.name == 'pruneguard-retire')
