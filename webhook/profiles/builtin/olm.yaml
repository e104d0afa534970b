# The Operator Lifecycle Manager, which finalizes the ClusterServiceVersions that Subscriptions create.
version: 1
name: olm

# Only olm-operator is named: catalog-operator shares its ServiceAccount, but removes no finalizer.
controllers:
  - name: olm
    finalizers: operators.coreos.com/csv-cleanup
    workload: {name: olm-operator}

runTime:
  - kind: Subscription.operators.coreos.com
    creates: ClusterServiceVersion.operators.coreos.com
    finalizers: operators.coreos.com/csv-cleanup
  - kind: ClusterServiceVersion.operators.coreos.com
    finalizers: operators.coreos.com/csv-cleanup
