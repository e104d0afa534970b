version: 1
name: olm

# catalog-operator shares the ServiceAccount, but removes no finalizer.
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
