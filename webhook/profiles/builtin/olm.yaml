version: 1
name: olm

# catalog-operator shares the ServiceAccount, but removes no finalizer.
controllers:
  - name: olm
    finalizers: operators.coreos.com/csv-cleanup
    workload: {name: olm-operator}
