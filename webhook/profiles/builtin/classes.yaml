# Ingresses and Gateways that a controller finalizes, and the classes through which it finds them.
version: 1
name: classes

needs:
  # The AWS Load Balancer Controller's webhook rejects every update of an Ingress whose class has gone, so the
  # finalizer cannot even be removed by hand. The older annotation takes the place of the class.
  - kind: Ingress.networking.k8s.io
    when: &finalized {metadata.finalizers.0: {exists: true}}
    unless: {"metadata.annotations[kubernetes.io/ingress.class]": {exists: true}}
    provider: {kind: IngressClass.networking.k8s.io, name: "{spec.ingressClassName}", clusterScoped: true}
    reason: the Ingress's controller needs in order to remove its finalizer
  # A controller ignores a Gateway whose class it cannot read.
  - kind: Gateway.gateway.networking.k8s.io
    when: *finalized
    provider: {kind: GatewayClass.gateway.networking.k8s.io, name: "{spec.gatewayClassName}", clusterScoped: true}
    reason: the Gateway's controller needs in order to remove its finalizer
    protectedBy: [gateway-exists-finalizer.gateway.networking.k8s.io, gateway.k8s.aws/gatewayclass]

uses:
  - kind: IngressClass.networking.k8s.io
    provider:
      kind: "{spec.parameters.kind}"
      group: "{spec.parameters.apiGroup}"
      name: "{spec.parameters.name}"
      namespace: "{spec.parameters.namespace}"
  - kind: GatewayClass.gateway.networking.k8s.io
    provider:
      kind: "{spec.parametersRef.kind}"
      group: "{spec.parametersRef.group}"
      name: "{spec.parametersRef.name}"
      namespace: "{spec.parametersRef.namespace}"
