# The cloud providers' own operators. Each has hundreds of kinds, so the rules go by API group.
version: 1
name: cloud-operators

irreplaceable:
  # AWS Controllers for Kubernetes
  - group: "*.services.k8s.aws"
    unless:
      - metadata.annotations[services.k8s.aws/deletion-policy]: retain
      - metadata.annotations[services.k8s.aws/read-only]: "true"
    loses: the AWS resource that it manages
    # These only configure something, so applying them again brings them back.
    exceptKinds: &configuration
      - "*AccessControl.*"
      - "*Alarm.*"
      - "*Alert.*"
      - "*Assignment.*"
      - "*Association.*"
      - "*Attachment.*"
      - "*Binding.*"
      - "*Config.*"
      - "*Configuration.*"
      - "*Dashboard.*"
      - "*DiagnosticSetting.*"
      - "*Firewall.*"
      - "*HealthCheck.*"
      - "*ParameterGroup.*"
      - "*Policy.*"
      - "*Record.*"
      - "*RecordSet.*"
      - "*Route.*"
      - "*RouteTable.*"
      - "*Rule.*"
      - "*SecurityGroup.*"
      - "*SubnetGroup.*"
      - "*AgentPool.*"  # the three clouds' node pools, which people replace as a matter of course
      - "*NodePool.*"
      - "Nodegroup.*"
      - "*.iam.*"
      - "*.authorization.*"
      - "*.monitoring.*"
      - "*.core.cnrm.cloud.google.com"  # Config Connector's own settings
      # These match a pattern above, but do not come back as they were.
      - "!AccessContextManagerAccessPolicy.*"  # takes every access level and perimeter
      - "!Compute*PerInstanceConfig.*"  # takes its instance, and can take its disks
      - "!ComputeInterconnectAttachment.*"  # its pairing key
      - "!FluxConfiguration.*"  # can prune all that it has deployed
      - "!IAMServiceAccount*"  # its keys, and the roles that are bound to its ID
      - "!IAMWork*Pool*"  # its name stays taken for a month
      - "!MonitoringMetricDescriptor.*"  # its time series
      - "!User.iam.*"  # its access keys
  # Config Connector
  - group: "*.cnrm.cloud.google.com"
    unless: {"metadata.annotations[cnrm.cloud.google.com/deletion-policy]": {exactly: abandon}}
    loses: the Google Cloud resource that it manages
    exceptKinds: *configuration
  # Azure Service Operator. AKS has other kinds under azure.com, which have no owner and no such finalizer.
  - &azure
    group: "*.azure.com"
    when:
      - spec.owner: {exists: true}
      - metadata.finalizers: {contains: serviceoperator.azure.com/finalizer}
    unless:
      metadata.annotations[serviceoperator.azure.com/reconcile-policy]: [exactly: skip, exactly: detach-on-delete]
    loses: the Azure resource that it manages
    exceptKinds: *configuration
  - <<: *azure
    group: resources.azure.com
    when: []  # a ResourceGroup has no owner
    loses: the Azure resource group with all that is in it
