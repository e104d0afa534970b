# Cluster API: the Secrets, the ClusterClass and the controllers that a Cluster needs in order to finish.
version: 1
name: cluster-api

parts:
  - whole: Cluster.cluster.x-k8s.io
    label: cluster.x-k8s.io/cluster-name
    kinds: [Machine.cluster.x-k8s.io, MachinePool.cluster.x-k8s.io]

# The needs on a Cluster's Secrets end with its last Machine, and not with the Cluster. The garbage collector
# removes the Secrets while the Cluster still exists, and in a foreground deletion the Cluster waits for that.
# The Secrets are matched by exact name, because bootstrap Secrets have the same type and label.
needs:
  - &kubeconfig
    kind: Cluster.cluster.x-k8s.io
    unless: &self-managed {spec.controlPlaneRef: null, spec.controlPlaneEndpoint.host: {exists: true}}
    provider: {kind: Secret, name: "{metadata.name}-kubeconfig"}
    reason: Cluster API needs to reach the cluster, as when it deletes a MachinePool's Nodes
    until: partsGone
    # A Machine drains and deletes its Node only while the Cluster is live. A MachinePool always deletes its
    # Nodes, and tries until its timeout has passed: 10 s by default, and for ever if it is 0.
    partsWhileDeleting: MachinePool.cluster.x-k8s.io
    workarounds:
      - &pool-timeout
        kind: MachinePool.cluster.x-k8s.io
        version: v1beta2
        action: Set a timeout for deleting the pool's Nodes, so that Cluster API goes on without that.
        patch: {spec: {template: {spec: {deletion: {nodeDeletionTimeoutSeconds: 1}}}}}
      - {<<: *pool-timeout, version: v1beta1, patch: {spec: {template: {spec: {nodeDeletionTimeout: 1s}}}}}
      - &skip-drain
        kind: Machine.cluster.x-k8s.io
        version: v1beta2
        action: Or skip the drain. The machine is still deleted, but its Pods are not evicted first.
        patch:
          metadata: &no-drain
            annotations:
              machine.cluster.x-k8s.io/exclude-node-draining: ""
              machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach: ""
          spec: {deletion: {nodeDeletionTimeoutSeconds: 1}}
        destructive: true
      - {<<: *skip-drain, version: v1beta1, patch: {metadata: *no-drain, spec: {nodeDeletionTimeout: 1s}}}
    regeneratedBy:
      kind: "{spec.controlPlaneRef.kind}"
      group: ["{spec.controlPlaneRef.apiGroup}", "{spec.controlPlaneRef.apiVersion}"]
      name: "{spec.controlPlaneRef.name}"
  # With no control plane object, the Cluster's own controller writes the kubeconfig.
  - <<: *kubeconfig
    when: *self-managed
    unless: []
    regeneratedBy: {kind: Cluster.cluster.x-k8s.io, name: "{metadata.name}"}
  - &certificate
    kind: Cluster.cluster.x-k8s.io
    provider: {kind: Secret, name: "{metadata.name}-ca"}
    reason: holds keys of the cluster that Cluster API never regenerates
    until: partsGone
  - {<<: *certificate, provider: {kind: Secret, name: "{metadata.name}-etcd"}}
  - {<<: *certificate, provider: {kind: Secret, name: "{metadata.name}-sa"}}
  - {<<: *certificate, provider: {kind: Secret, name: "{metadata.name}-proxy"}}
  - kind: Cluster.cluster.x-k8s.io
    provider:
      kind: ClusterClass.cluster.x-k8s.io
      name: ["{spec.topology.classRef.name}", "{spec.topology.class}"]
      namespace: ["{spec.topology.classRef.namespace}", "{spec.topology.classNamespace}"]
    reason: Cluster API needs to reconcile the cluster's topology to the end

irreplaceable:
  - {kind: Cluster.cluster.x-k8s.io, loses: the cluster with all that runs on it}

vitalPieces:
  - kind: Cluster.cluster.x-k8s.io
    piece:
      kind: "{spec.controlPlaneRef.kind}"
      group: ["{spec.controlPlaneRef.apiGroup}", "{spec.controlPlaneRef.apiVersion}"]
      name: "{spec.controlPlaneRef.name}"
  - kind: Cluster.cluster.x-k8s.io
    piece:
      kind: "{spec.infrastructureRef.kind}"
      group: ["{spec.infrastructureRef.apiGroup}", "{spec.infrastructureRef.apiVersion}"]
      name: "{spec.infrastructureRef.name}"
  # What the worker pools and the control plane make their Machines from.
  - kind: &pools [MachineDeployment.cluster.x-k8s.io, MachinePool.cluster.x-k8s.io]
    piece:
      kind: "{spec.template.spec.infrastructureRef.kind}"
      group: ["{spec.template.spec.infrastructureRef.apiGroup}", "{spec.template.spec.infrastructureRef.apiVersion}"]
      name: "{spec.template.spec.infrastructureRef.name}"
  - kind: *pools
    piece:
      kind: "{spec.template.spec.bootstrap.configRef.kind}"
      group:
        - "{spec.template.spec.bootstrap.configRef.apiGroup}"
        - "{spec.template.spec.bootstrap.configRef.apiVersion}"
      name: "{spec.template.spec.bootstrap.configRef.name}"
  - kind: KubeadmControlPlane.controlplane.cluster.x-k8s.io
    piece:
      kind: ["{spec.machineTemplate.spec.infrastructureRef.kind}", "{spec.machineTemplate.infrastructureRef.kind}"]
      group:
        - "{spec.machineTemplate.spec.infrastructureRef.apiGroup}"
        - "{spec.machineTemplate.infrastructureRef.apiVersion}"
      name: ["{spec.machineTemplate.spec.infrastructureRef.name}", "{spec.machineTemplate.infrastructureRef.name}"]

states:
  - {state: moved, annotation: clusterctl.cluster.x-k8s.io/delete-for-move}
  - {state: paused, annotation: cluster.x-k8s.io/paused}
  - {state: paused, kind: Cluster.cluster.x-k8s.io, when: {spec.paused: true}}

controllers:
  - name: cluster-api
    finalizers: "*cluster.x-k8s.io*"
    kinds:
      - Cluster.cluster.x-k8s.io
      - Machine*.cluster.x-k8s.io
      - ClusterResourceSet.addons.cluster.x-k8s.io
    workload: [{labels: {cluster.x-k8s.io/provider: cluster-api}}, {name: capi-controller-manager}]
  - name: cluster-api-kubeadm-control-plane
    finalizers: kubeadm.controlplane.cluster.x-k8s.io
    workload:
      - labels: {cluster.x-k8s.io/provider: control-plane-kubeadm}
      - name: capi-kubeadm-control-plane-controller-manager

runTime:
  - {kind: Cluster.cluster.x-k8s.io, finalizers: cluster.cluster.x-k8s.io}
