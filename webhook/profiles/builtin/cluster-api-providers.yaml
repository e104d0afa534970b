# Cluster API's infrastructure providers: the cloud credentials and the controller that each one needs.
version: 1
name: cluster-api-aws
needs:
  - &identity
    kind:
      - AWSCluster.infrastructure.cluster.x-k8s.io
      - AWSManagedControlPlane.controlplane.cluster.x-k8s.io
    unless: &recreated {spec.identityRef.kind: AWSClusterControllerIdentity}
    provider:
      kind: "{spec.identityRef.kind}"
      group: infrastructure.cluster.x-k8s.io
      name: "{spec.identityRef.name}"
      clusterScoped: true
    reason: Cluster API needs to delete the cluster's AWS resources
  # The AWS provider recreates an AWSClusterControllerIdentity for the two kinds above, but not for ROSA's.
  - {<<: *identity, when: *recreated, unless: [], replaceable: true}
  - <<: *identity
    kind:
      - ROSAControlPlane.controlplane.cluster.x-k8s.io
      - ROSANetwork.infrastructure.cluster.x-k8s.io
      - ROSARoleConfig.infrastructure.cluster.x-k8s.io
    unless: []
  - kind: [ROSAControlPlane.controlplane.cluster.x-k8s.io, ROSARoleConfig.infrastructure.cluster.x-k8s.io]
    provider: {kind: Secret, name: "{spec.credentialsSecretRef.name}"}
    reason: Cluster API needs to delete the cluster's OpenShift resources
uses:
  - kind: AWSClusterRoleIdentity.infrastructure.cluster.x-k8s.io
    provider:
      kind: "{spec.sourceIdentityRef.kind}"
      group: infrastructure.cluster.x-k8s.io
      name: "{spec.sourceIdentityRef.name}"
      clusterScoped: true
  - kind: AWSClusterStaticIdentity.infrastructure.cluster.x-k8s.io
    provider: {kind: Secret, name: "{spec.secretRef}", besideController: cluster-api-aws, namespace: capa-system}
controllers:
  - name: cluster-api-aws
    finalizers: [aws*.cluster.x-k8s.io*, rosa*.cluster.x-k8s.io*]
    workload: [{labels: {cluster.x-k8s.io/provider: infrastructure-aws}}, {name: capa-controller-manager}]
---
version: 1
name: cluster-api-azure
needs:
  - kind:
      - AzureCluster.infrastructure.cluster.x-k8s.io
      - AzureManagedControlPlane.infrastructure.cluster.x-k8s.io
    provider:
      kind: AzureClusterIdentity.infrastructure.cluster.x-k8s.io
      name: "{spec.identityRef.name}"
      namespace: "{spec.identityRef.namespace}"
    reason: Cluster API needs to delete the cluster's Azure resources
uses:
  - kind: AzureClusterIdentity.infrastructure.cluster.x-k8s.io
    unless:  # identities of these types never read the Secret, even if they name one
      - spec.type: [WorkloadIdentity, UserAssignedMSI]
      - {spec.type: ServicePrincipalCertificate, spec.certPath: {exists: true}}
    provider: {kind: Secret, name: "{spec.clientSecret.name}", namespace: "{spec.clientSecret.namespace}"}
controllers:
  - name: cluster-api-azure
    # The Azure provider also puts two of Cluster API's own finalizers on its kinds.
    finalizers: [azure*.cluster.x-k8s.io*, cluster.cluster.x-k8s.io, machinepool.cluster.x-k8s.io]
    kinds: Azure*.infrastructure.cluster.x-k8s.io
    workload:  # Azure Service Operator is installed with the provider, but removes none of these finalizers
      - {name: "*capz*", labels: {cluster.x-k8s.io/provider: infrastructure-azure}}
      - name: capz-controller-manager
---
version: 1
name: cluster-api-vsphere
needs:
  # The vSphere provider deletes this Secret itself before it drops its finalizer, so the need has to end with
  # the last Machine.
  - kind: VSphereCluster.infrastructure.cluster.x-k8s.io
    when: {spec.identityRef.kind: Secret}
    provider: {kind: Secret, name: "{spec.identityRef.name}"}
    reason: Cluster API needs to delete the cluster's virtual machines
    until: partsGone
  - kind: VSphereCluster.infrastructure.cluster.x-k8s.io
    when: {spec.identityRef.kind: VSphereClusterIdentity}
    provider:
      kind: VSphereClusterIdentity.infrastructure.cluster.x-k8s.io
      name: "{spec.identityRef.name}"
      clusterScoped: true
    reason: Cluster API needs to delete the cluster's virtual machines
uses:
  - kind: VSphereClusterIdentity.infrastructure.cluster.x-k8s.io
    provider: {kind: Secret, name: "{spec.secretName}", besideController: cluster-api-vsphere, namespace: capv-system}
controllers:
  - name: cluster-api-vsphere
    finalizers: vsphere*.cluster.x-k8s.io*
    workload: [{labels: {cluster.x-k8s.io/provider: infrastructure-vsphere}}, {name: capv-controller-manager}]
---
version: 1
name: cluster-api-openstack
needs:
  - kind: &openstack
      - OpenStackCluster.infrastructure.cluster.x-k8s.io
      - OpenStackFloatingIPPool.infrastructure.cluster.x-k8s.io
      - OpenStackMachine.infrastructure.cluster.x-k8s.io
      - OpenStackServer.infrastructure.cluster.x-k8s.io
    unless: {spec.identityRef.type: ClusterIdentity}
    provider: {kind: Secret, name: "{spec.identityRef.name}"}
    reason: Cluster API needs to delete the cluster's OpenStack resources
  - kind: *openstack
    when: {spec.identityRef.type: ClusterIdentity}
    provider:
      kind: OpenStackClusterIdentity.infrastructure.cluster.x-k8s.io
      name: "{spec.identityRef.name}"
      clusterScoped: true
    reason: Cluster API needs to delete the cluster's OpenStack resources
uses:
  - kind: OpenStackClusterIdentity.infrastructure.cluster.x-k8s.io
    provider: {kind: Secret, name: "{spec.secretRef.name}", namespace: "{spec.secretRef.namespace}"}
controllers:
  - name: cluster-api-openstack
    finalizers: openstack*.cluster.x-k8s.io*
    workload: [{labels: {cluster.x-k8s.io/provider: infrastructure-openstack}}, {name: capo-controller-manager}]
---
version: 1
name: cluster-api-hetzner
needs:
  - kind: HetznerCluster.infrastructure.cluster.x-k8s.io
    provider: {kind: Secret, name: "{spec.hetznerSecretRef.name}"}
    reason: Cluster API needs to delete the cluster's Hetzner resources
controllers:
  - name: cluster-api-hetzner
    finalizers: "*cluster.x-k8s.io*"
    kinds: [Hetzner*.infrastructure.cluster.x-k8s.io, HCloud*.infrastructure.cluster.x-k8s.io]
    workload: [{labels: {cluster.x-k8s.io/provider: infrastructure-hetzner}}, {name: caph-controller-manager}]
