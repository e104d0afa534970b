# The general tools that apply manifests or restore backups.
version: 1
name: appliers

# These field managers write what someone else authored. A finalizer that they add does not make them its
# controller.
appliers: [kubectl*, helm*, "*velero*", Terraform, terraform-*, pulumi-*]
