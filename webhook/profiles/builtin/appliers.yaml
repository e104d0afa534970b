version: 1
name: appliers

# These write what someone else authored, so a finalizer that they add is not theirs.
appliers: [kubectl*, helm*, "*velero*", Terraform, terraform-*, pulumi-*]
