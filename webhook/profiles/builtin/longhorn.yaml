# Longhorn keeps a volume's data, and its backups, in objects of its own namespace.
version: 1
name: longhorn

irreplaceable:
  # The data goes whatever the PersistentVolume's reclaim policy is. The status keeps the last claim's namespace.
  - kind: Volume.longhorn.io
    persistentVolume: "{status.kubernetesStatus.pvName}"
    namespace: "{status.kubernetesStatus.namespace}"
    loses: the data on it
    size: spec.size
  # Longhorn's own webhook keeps a Volume's only healthy Replica. It lets those of a faulted Volume go, and is not
  # asked when their CRD is deleted.
  - kind: Replica.longhorn.io
    copyOf: {kind: Volume.longhorn.io, name: "{spec.volumeName}"}
    loses: a copy of its Volume's data
  - kind: [Backup.longhorn.io, BackupVolume.longhorn.io]
    loses: its backups in the backup store

routines:
  - kind: [Backup.longhorn.io, BackupVolume.longhorn.io]
    reason: Longhorn rotates its backups
    granted: {verb: update, group: longhorn.io, resource: backups/status}
  - kind: Replica.longhorn.io
    reason: Longhorn replaces a replica
    granted: {verb: update, group: longhorn.io, resource: replicas/status}
