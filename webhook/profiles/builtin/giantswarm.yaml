# Giant Swarm: an Organization deletes its Namespace, and an App uninstalls a Helm release.
version: 1
name: giantswarm

cascades:
  - kind: Organization.security.giantswarm.io
    takes: {kind: Namespace, name: "{status.namespace}", clusterScoped: true}
    waitsUntilGone: true
  - kind: App.application.giantswarm.io
    when: {spec.kubeConfig.inCluster: true}
    takes: {kind: Release.helm.sh, name: "{metadata.name}", namespace: "{spec.namespace}"}
    verb: uninstalls

irreplaceable:
  # In a cluster, the Cluster in the App's release is the loss. A manifest has no version, and shows no release.
  - kind: App.application.giantswarm.io
    when:
      metadata.resourceVersion: null
      spec.name:
        - cluster-aks
        - cluster-aws
        - cluster-azure
        - cluster-cloud-director
        - cluster-eks
        - cluster-gcp
        - cluster-openstack
        - cluster-proxmox
        - cluster-vsphere
        - release-aks
        - release-aws
        - release-azure
        - release-cloud-director
        - release-eks
        - release-proxmox
        - release-vsphere
    loses: the workload cluster with all that runs on it

needs:
  - kind: App.application.giantswarm.io
    unless: {spec.kubeConfig.inCluster: true}
    provider:
      kind: Secret
      name: "{spec.kubeConfig.secret.name}"
      namespace: "{spec.kubeConfig.secret.namespace}"
    reason: app-operator needs to uninstall the app from its cluster
    yieldsToWhole: true

runTime:
  - kind: Organization.security.giantswarm.io
    status: {namespace: "org-{metadata.name}"}
