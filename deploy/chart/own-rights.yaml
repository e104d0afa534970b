# What pruneguard's ServiceAccount may delete and write, beyond what RBAC says. templates/policies.yaml makes a
# ValidatingAdmissionPolicy of each entry, and fills in ${namespace}, which is pruneguard's own, and ${onlyEnforced}.

pruneguard-deletes:
  matchConstraints:
    resourceRules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
  variables:
    - {name: resource, expression: request.resource.resource}
    - name: inNamespace
      expression: has(oldObject.metadata.namespace) || variables.resource == 'namespaces'
    # The mode is set on the object's Namespace, or on a cluster-scoped object itself.
    - name: labels
      expression: >-
        has(oldObject.metadata.namespace) ? namespaceObject.metadata.?labels.orValue({}) :
        oldObject.metadata.?labels.orValue({})
    - name: annotations
      expression: >-
        has(oldObject.metadata.namespace) ? namespaceObject.metadata.?annotations.orValue({}) :
        oldObject.metadata.?annotations.orValue({})
    - name: mode
      expression: >-
        variables.labels[?'pruneguard.io/mode'].orValue('') in ['enforce', 'audit', 'off'] ?
        variables.labels['pruneguard.io/mode'] : variables.annotations[?'pruneguard.io/mode'].orValue('')
    - name: isOwn
      expression: >-
        oldObject.metadata.?namespace.orValue('') == '${namespace}' ?
        variables.resource == 'configmaps' && oldObject.metadata.?labels[?'pruneguard.io/record'].hasValue() :
        oldObject.metadata.name == 'pruneguard' &&
        request.resource.group in ['admissionregistration.k8s.io', 'wgpolicyk8s.io']
    # An object with no mode is deleted for the sake of a Helm release: an operator that an enforced tenant needed, or
    # the cluster-scoped part of an enforced release. A Lease has no annotations, but its Namespace may be Helm's.
    # The release's own records go if its uninstall has left an object for a hand-over.
    - name: isOfRelease
      expression: >-
        oldObject.metadata.?namespace.orValue('') != '${namespace}' && (
        oldObject.metadata.?annotations.orValue({}).exists(key, key in ['meta.helm.sh/release-name', 'helm.sh/hook']) ||
        (variables.resource == 'secrets' && oldObject.?type.orValue('') == 'helm.sh/release.v1') ||
        (variables.resource == 'leases' && 'meta.helm.sh/release-name' in variables.annotations))
  validations:
    - expression: >-
        variables.isOwn || variables.mode == 'enforce' ||
        (!(variables.mode in ['audit', 'off']) && variables.isOfRelease && !(${onlyEnforced} && variables.inNamespace))
      message: pruneguard may not delete this object, as it has not opted in.
      reason: Forbidden
    - expression: variables.resource != 'persistentvolumeclaims' || (variables.mode == 'enforce' && variables.isOfRelease)
      message: pruneguard may delete no claim but that of a Helm release, in an enforced namespace.
      reason: Forbidden

pruneguard-own-namespace:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "${namespace}"}
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: ["", coordination.k8s.io]
        apiVersions: ["*"]
        resources: [configmaps, leases, secrets]
  validations:
    - expression: >-
        request.resource.resource != 'configmaps' ||
        (object.metadata.?labels[?'pruneguard.io/record'].hasValue() &&
        (oldObject == null || oldObject.metadata.?labels[?'pruneguard.io/record'].hasValue()))
      message: pruneguard may write no ConfigMaps but its records.
      reason: Forbidden
    # Kubernetes would put a token that never expires into a Secret of that type.
    - expression: >-
        request.resource.resource != 'secrets' ||
        (object.metadata.name == 'pruneguard-tls' && object.type != 'kubernetes.io/service-account-token')
      message: pruneguard may write no Secret but its certificate.
      reason: Forbidden
    - expression: request.resource.resource != 'leases' || object.metadata.name == 'pruneguard'
      message: pruneguard may write no Lease but its own.
      reason: Forbidden

pruneguard-writes:
  matchConstraints:
    resourceRules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: ["*"], resources: [events]}
      - {operations: [CREATE, UPDATE], apiGroups: [wgpolicyk8s.io], apiVersions: ["*"], resources: ["*"]}
      - operations: [UPDATE]
        apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  validations:
    - expression: >-
        request.resource.group != '' ||
        (object.metadata.name.startsWith('pruneguard.') && object.?source.?component.orValue('') == 'pruneguard')
      message: pruneguard may write no Events but its own.
      reason: Forbidden
    - expression: request.resource.group != 'wgpolicyk8s.io' || object.metadata.name == 'pruneguard'
      message: pruneguard may write no PolicyReports but its own.
      reason: Forbidden
    - expression: >-
        !has(object.webhooks) || object.webhooks.all(new, oldObject.?webhooks.orValue([]).exists(old,
        old.clientConfig.?url == new.clientConfig.?url &&
        old.clientConfig.?service.?name == new.clientConfig.?service.?name &&
        old.clientConfig.?service.?namespace == new.clientConfig.?service.?namespace))
      message: pruneguard may not point a webhook at another server.
      reason: Forbidden

# RBAC cannot limit a patch to some fields, and whoever may change a Kustomization's spec has Flux's rights.
pruneguard-flux:
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: [helm.toolkit.fluxcd.io, kustomize.toolkit.fluxcd.io]
        apiVersions: ["*"]
        resources: [helmreleases, helmreleases/status, kustomizations, kustomizations/status]
  variables:
    - {name: requests, expression: "['reconcile.fluxcd.io/requestedAt', 'reconcile.fluxcd.io/resetAt']"}
    - {name: mark, expression: "'pruneguard.io/wait-disabled-for'"}
    - {name: specs, expression: "[dyn(oldObject.?spec.orValue({})), dyn(object.?spec.orValue({}))]"}
    - {name: uninstalls, expression: "variables.specs.map(one, dyn(one.?uninstall.orValue({})))"}
    - {name: old, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: new, expression: "object.metadata.?annotations.orValue({})"}
  validations:
    - expression: >-
        variables.specs.all(one, one.all(key, key == 'uninstall' || variables.specs[0][?key] == variables.specs[1][?key])) &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.old.all(key, key == variables.mark || key in variables.new) &&
        variables.new.all(key, key == variables.mark || key in variables.requests || variables.old[?key] == variables.new[?key])
      message: pruneguard may only request a reconciliation, and change a Kustomization's status.
      reason: Forbidden
    # The API server fills in `deletionPropagation` as soon as there is an `uninstall`.
    - expression: >-
        variables.uninstalls.all(one, one.all(key, key in ['disableWait', 'deletionPropagation'] ||
        variables.uninstalls[0][?key] == variables.uninstalls[1][?key])) &&
        variables.uninstalls[0].?deletionPropagation.orValue('background') ==
        variables.uninstalls[1].?deletionPropagation.orValue('background')
      message: pruneguard may change nothing of a HelmRelease's spec but uninstall.disableWait.
      reason: Forbidden
    # With another release's name in a HelmRelease's status, Flux would uninstall that one.
    - expression: >-
        request.resource.resource != 'helmreleases' || object.?status == oldObject.?status ||
        (object.status.all(key, oldObject.status[?key] == object.status[?key] || (key == 'storageNamespace' &&
        object.status[key] == object.spec.?storageNamespace.orValue(object.metadata.namespace))) &&
        oldObject.status.all(key, key in object.status || key == 'storageNamespace'))
      message: pruneguard may only remove storageNamespace from a HelmRelease's status, or set it as the spec says.
      reason: Forbidden

# Whoever may write an Application's `operation` can have Argo CD apply any revision, source or manifest.
pruneguard-argocd:
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [argoproj.io], apiVersions: ["*"], resources: [applications, applicationsets]}
  variables:
    - name: requests
      expression: >-
        ['argocd.argoproj.io/refresh', 'argocd.argoproj.io/application-set-refresh', 'pruneguard.io/refresh-requested-at']
    - {name: old, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: new, expression: "object.metadata.?annotations.orValue({})"}
    - name: startsNothing
      expression: >-
        object.?operation == oldObject.?operation && object.?status.?operationState == oldObject.?status.?operationState
    # The last sync: how it went, what it asked for, and the revisions and sources that it recorded. Once a sync has
    # begun, Argo CD reads it only from the status.
    - {name: state, expression: "dyn(oldObject.?status.?operationState.orValue({}))"}
    - {name: last, expression: "dyn(variables.state.?operation.orValue({}))"}
    - {name: result, expression: "dyn(variables.state.?syncResult.orValue({}))"}
    - name: pinned
      expression: "size(variables.result.?sources.orValue([])) > 0 ? ['sources', 'revisions'] : ['source', 'revision']"
    - {name: next, expression: "dyn(object.?operation.orValue({}))"}
    - {name: lastSync, expression: "dyn(variables.last.?sync.orValue({}))"}
    - {name: nextSync, expression: "dyn(variables.next.?sync.orValue({}))"}
    # What has left Git, and what the last sync did not prune although its revision lacks it, as in a rollback.
    - name: toPrune
      expression: >-
        (oldObject.?status.?resources.orValue([]).filter(one, one.?requiresPruning.orValue(false)) +
        variables.result.?resources.orValue([]).filter(one, one.?status.orValue('') == 'PruneSkipped')).map(one,
        one.?group.orValue('') + '/' + one.kind + '/' + one.?namespace.orValue('') + '/' + one.name)
  validations:
    - expression: >-
        object.?spec == oldObject.?spec && object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [variables.old, variables.new].all(one, one.all(key,
        key in variables.requests || variables.old[?key] == variables.new[?key])) &&
        [oldObject.?status.orValue({}), object.?status.orValue({})].all(one, one.all(key,
        key == 'operationState' || oldObject.?status[?key] == object.?status[?key]))
      message: pruneguard may only request a refresh, and start a sync.
      reason: Forbidden
    - expression: >-
        variables.startsNothing || (
        (!has(oldObject.operation) || variables.state.?phase.orValue('') == 'Running') &&
        variables.pinned.all(key, key in variables.result && variables.nextSync[?key] == variables.result[?key]) &&
        [variables.lastSync, variables.nextSync].all(one, one.all(key, key in variables.pinned ||
        key in ['prune', 'resources', 'dryRun'] || variables.lastSync[?key] == variables.nextSync[?key])) &&
        [variables.last, variables.next].all(one, one.all(key, key in ['sync', 'info'] ||
        (key == 'retry' && !(key in variables.next)) || variables.last[?key] == variables.next[?key])) &&
        object.?status.?operationState.orValue({}).all(key, key in ['phase', 'startedAt', 'operation']) &&
        object.?status.?operationState.?operation == object.?operation &&
        object.status.operationState.phase == 'Running' &&
        object.status.operationState.startedAt >= variables.state.startedAt)
      message: pruneguard may start no sync but with the revisions, sources and options of the last one.
      reason: Forbidden
    - expression: >-
        variables.startsNothing ||
        (size(variables.nextSync.?resources.orValue([])) > 0 && variables.nextSync.resources.all(one,
        (one.?group.orValue('') + '/' + one.kind + '/' + one.?namespace.orValue('') + '/' + one.name) in variables.toPrune)) ||
        (variables.state.?phase.orValue('') in ['Running', 'Failed', 'Error'] &&
        ['resources', 'dryRun'].all(key, variables.lastSync[?key] == variables.nextSync[?key]))
      message: pruneguard may only repeat a sync that has not succeeded, or prune what has left Git.
      reason: Forbidden

pruneguard-jobs:
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [batch], apiVersions: ["*"], resources: [jobs]}
  variables:
    - {name: oldSpec, expression: dyn(oldObject.spec)}
    - {name: newSpec, expression: dyn(object.spec)}
    - {name: old, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: new, expression: "object.metadata.?annotations.orValue({})"}
  validations:
    - expression: >-
        variables.old[?'pruneguard.io/hardened'].orValue('').contains('ttlSecondsAfterFinished=') &&
        variables.oldSpec.all(key, key == 'ttlSecondsAfterFinished' || key in variables.newSpec) &&
        variables.newSpec.all(key, variables.oldSpec[?key] == variables.newSpec[?key]) &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [variables.old, variables.new].all(one, one.all(key,
        key == 'pruneguard.io/hardened' || variables.old[?key] == variables.new[?key]))
      message: pruneguard may only take back the TTL that it gave a Job.
      reason: Forbidden

# Whoever may change a volume can hand its disk to any claim, or destroy one that its owner has retained.
pruneguard-volumes:
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: ["*"], resources: [persistentvolumes]}
  variables:
    - {name: specs, expression: "[dyn(oldObject.spec), dyn(object.spec)]"}
    - {name: labels, expression: "[oldObject.metadata.?labels.orValue({}), object.metadata.?labels.orValue({})]"}
    - name: annotations
      expression: "[oldObject.metadata.?annotations.orValue({}), object.metadata.?annotations.orValue({})]"
  validations:
    - expression: >-
        variables.specs.all(one, one.all(key,
        key == 'persistentVolumeReclaimPolicy' || variables.specs[0][?key] == variables.specs[1][?key])) &&
        variables.labels.all(one, one.all(key,
        key == 'pruneguard.io/kept' || variables.labels[0][?key] == variables.labels[1][?key])) &&
        variables.annotations.all(one, one.all(key,
        key == 'pruneguard.io/kept-record' || variables.annotations[0][?key] == variables.annotations[1][?key])) &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: pruneguard may change nothing of a volume but its reclaim policy and its own marks.
      reason: Forbidden
    - expression: >-
        variables.labels[0][?'pruneguard.io/kept'].orValue('') == oldObject.metadata.uid ||
        (oldObject.spec.persistentVolumeReclaimPolicy != 'Retain' && object.spec.persistentVolumeReclaimPolicy == 'Retain')
      message: pruneguard may only retain a volume, or change one that it has retained itself.
      reason: Forbidden
