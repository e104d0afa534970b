# Crossplane v1 and v2. Providers and compositions define the kinds, so the rules go by their CRDs' categories.
version: 1
name: crossplane

cascades:
  # A claim does not own its composite resource, but deletes it.
  - category: claim
    takes:
      kind: "{spec.resourceRef.kind}"
      group: "{spec.resourceRef.apiVersion}"
      name: "{spec.resourceRef.name}"
      clusterScoped: true

irreplaceable:
  # The namespaced resources of v2 have no deletionPolicy. Where the two policies disagree, the one that is not
  # the default wins, and an explicit Delete among the management policies wins over Orphan.
  - category: managed
    when:
      - spec.forProvider: {exists: true}
        spec.deletionPolicy: [Delete, null]
        spec.managementPolicies: [{contains: "*"}, null]
      - spec.forProvider: {exists: true}
        spec.managementPolicies: {contains: Delete}
    loses: the external resource that it manages
    namespace: "{metadata.labels[crossplane.io/claim-namespace]}"
