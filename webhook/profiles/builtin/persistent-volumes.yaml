# Kubernetes' storage: the claims and volumes whose data is deleted with them.
version: 1
name: persistent-volumes

irreplaceable:
  # A claim is no loss if its volume is retained. A rule reads only one object, so pruneguard adds that itself.
  - kind: PersistentVolumeClaim
    when: {status.phase: [Bound, null]}  # a manifest has no phase
    # Scratch space, which is meant to go with its only owner.
    unless:
      metadata.ownerReferences.1: null
      metadata.ownerReferences.0.kind:
        - Pod  # an ephemeral volume, or that of a StatefulSet's Pod which is being scaled down
        - Job
        - PersistentVolumeClaim  # a volume populator's copy
        - DataUpload  # Velero
        - DataDownload
        - ReplicationSource  # VolSync
    loses: the data on its volume
    size: [status.capacity.storage, spec.resources.requests.storage]
  - kind: PersistentVolume
    when: {status.phase: [Bound, null], spec.persistentVolumeReclaimPolicy: [Delete, Recycle]}
    loses: the data on it
    size: spec.capacity.storage
    namespace: "{spec.claimRef.namespace}"
