# Volume snapshots, and the backup tools that rotate them.
version: 1
name: volume-snapshots

irreplaceable:
  # A bound content is no loss itself: its finalizer keeps it, with the data, until its snapshot is deleted.
  - kind: VolumeSnapshot.snapshot.storage.k8s.io
    when:
      - status.boundVolumeSnapshotContentName: {exists: true}
      - metadata.resourceVersion: null  # a manifest
    # A working copy, which is meant to go with its only owner.
    unless:
      metadata.ownerReferences.1: null
      metadata.ownerReferences.0.kind:
        - PersistentVolumeClaim  # a clone
        - DataVolume  # KubeVirt
        - DataUpload  # Velero
        - ReplicationSource  # VolSync
        - ReplicationDestination
    keptBy:
      kind: VolumeSnapshotContent.snapshot.storage.k8s.io
      name: ["{status.boundVolumeSnapshotContentName}", "{spec.source.volumeSnapshotContentName}"]
      clusterScoped: true
    loses: the data in the snapshot
    size: status.restoreSize

states:
  - {state: retains, kind: VolumeSnapshotContent.snapshot.storage.k8s.io, when: {spec.deletionPolicy: Retain}}

routines:
  - kind: VolumeSnapshot.snapshot.storage.k8s.io
    reason: a backup tool rotates its snapshots
    granted: {verb: create, group: snapshot.storage.k8s.io, resource: volumesnapshots}
    # These run as cluster-admin. Kasten's namespace also has the accounts with which people log in to it.
    accounts: ["*/velero", "*/velero-server", kasten-io/k10-k10]
