# CSI drivers: the sidecars and Secrets without which a volume or a snapshot is never deleted from its storage.
version: 1
name: csi

# Every driver runs the same sidecars. pruneguard picks the workload that is named after the volume's driver, or
# that was installed with its CSIDriver. Managed clusters often run them in the control plane.
controllers:
  - name: csi-provisioner
    finalizers: external-provisioner.volume.kubernetes.io/finalizer
    workload: {image: ["*csi-provisioner", "*external-provisioner*"]}
    outsideCluster: true
  - name: csi-attacher
    finalizers: external-attacher/*
    workload: {image: ["*csi-attacher", "*external-attacher*"]}
    outsideCluster: true
  - name: csi-snapshotter
    finalizers: snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection
    workload: {image: ["*csi-snapshotter", "*external-snapshotter*"]}
    outsideCluster: true
  # This one is no sidecar: a cluster has one for all its drivers.
  - name: snapshot-controller
    finalizers:
      - snapshot.storage.kubernetes.io/*-as-source-protection
      - snapshot.storage.kubernetes.io/volumesnapshot-bound-protection
    workload: {image: "*snapshot-controller*"}
    outsideCluster: true

deletedAfter:
  - kind: PersistentVolume
    when: &deleted {spec.persistentVolumeReclaimPolicy: Delete, spec.csi: {exists: true}}
    claim: {kind: PersistentVolumeClaim, name: "{spec.claimRef.name}", namespace: "{spec.claimRef.namespace}"}
  - kind: VolumeSnapshotContent.snapshot.storage.k8s.io
    when: {spec.deletionPolicy: Delete}
    claim:
      kind: VolumeSnapshot.snapshot.storage.k8s.io
      name: "{spec.volumeSnapshotRef.name}"
      namespace: "{spec.volumeSnapshotRef.namespace}"

# Without its Secret the provisioner calls the driver with no credentials, and the other two sidecars give up.
needs:
  - &volume
    kind: PersistentVolume
    when: *deleted
    provider:
      kind: Secret
      name: "{metadata.annotations[volume.kubernetes.io/provisioner-deletion-secret-name]}"
      namespace: "{metadata.annotations[volume.kubernetes.io/provisioner-deletion-secret-namespace]}"
    reason: the CSI driver needs to delete the volume
  - <<: *volume
    provider:
      kind: Secret
      name: "{spec.csi.controllerPublishSecretRef.name}"
      namespace: "{spec.csi.controllerPublishSecretRef.namespace}"
    reason: the CSI driver needs to detach the volume
  # Only a volume that lacks those annotations makes the provisioner look the Secret up in the class.
  - <<: *volume
    unless:
      - metadata.annotations[volume.kubernetes.io/provisioner-deletion-secret-name]: {exists: true}
      - metadata.annotations[pv.kubernetes.io/provisioned-by]: null
    provider: {kind: StorageClass.storage.k8s.io, name: "{spec.storageClassName}", clusterScoped: true}
    replaceable: true  # a class cannot be edited, so people delete it and create it again
  - kind: VolumeSnapshotContent.snapshot.storage.k8s.io
    when: {spec.deletionPolicy: Delete}
    provider:
      kind: Secret
      name: "{metadata.annotations[snapshot.storage.kubernetes.io/deletion-secret-name]}"
      namespace: "{metadata.annotations[snapshot.storage.kubernetes.io/deletion-secret-namespace]}"
    reason: the CSI driver needs to delete the snapshot

uses:
  # These three name the driver, and so which of the workloads above works on the object.
  - kind: PersistentVolume
    provider: &driver {kind: CSIDriver.storage.k8s.io, name: "{spec.csi.driver}", clusterScoped: true}
  - {kind: VolumeAttachment.storage.k8s.io, provider: {<<: *driver, name: "{spec.attacher}"}}
  - {kind: VolumeSnapshotContent.snapshot.storage.k8s.io, provider: {<<: *driver, name: "{spec.driver}"}}
  - kind: StorageClass.storage.k8s.io
    provider:
      kind: Secret
      name: "{parameters[csi.storage.k8s.io/provisioner-secret-name]}"
      namespace: "{parameters[csi.storage.k8s.io/provisioner-secret-namespace]}"
