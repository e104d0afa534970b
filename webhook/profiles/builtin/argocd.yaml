# Argo CD v3.5: what Applications and ApplicationSets delete, and what they need for that.
version: 1
name: argocd

cascades:
  - kind: Application.argoproj.io
    when:  # otherwise its resources are in another cluster
      - spec.destination.server: https://kubernetes.default.svc
      - spec.destination.name: in-cluster
    each: status.resources
    takes: {kind: "{item.kind}", group: "{item.group}", name: "{item.name}", namespace: "{item.namespace}"}
    onDelete:
      when:
        metadata.finalizers:
          - contains: resources-finalizer.argocd.argoproj.io
          - contains: resources-finalizer.argocd.argoproj.io/foreground
          - contains: resources-finalizer.argocd.argoproj.io/background
      unless: {spec.syncPolicy.syncOptions: {contains: Delete=false}}
    recreates:
      when: {spec.syncPolicy.automated.selfHeal: true, spec.syncPolicy.automated.enabled: [true, null]}
    claimedBy:
      annotation: argocd.argoproj.io/tracking-id
      labels: [argocd.argoproj.io/instance, app.kubernetes.io/instance]
    skip:
      kinds: CustomResourceDefinition.apiextensions.k8s.io
      marks:
        argocd.argoproj.io/sync-options: {contains: Delete=false}
        helm.sh/resource-policy: keep
    force:
      marks: {argocd.argoproj.io/sync-options: {contains: Force=true}}
    wave: item.syncWave
    waitsUntilGone: true
    retries: true
  - kind: ApplicationSet.argoproj.io
    takes: owned
    onDelete:
      # With such a policy the controller disowns the Applications, if a finalizer gives it the time.
      unless:
        spec.syncPolicy.applicationsSync: [create-only, create-update]
        metadata.finalizers: {contains: resources-finalizer.argocd.argoproj.io}
    recreates: {}
    retries: true

needs:
  - kind: Application.argoproj.io
    when:
      metadata.finalizers:
        - contains: resources-finalizer.argocd.argoproj.io
        - contains: resources-finalizer.argocd.argoproj.io/foreground
        - contains: resources-finalizer.argocd.argoproj.io/background
        - contains: pre-delete-finalizer.argocd.argoproj.io
        - contains: pre-delete-finalizer.argocd.argoproj.io/cleanup
        - contains: post-delete-finalizer.argocd.argoproj.io
        - contains: post-delete-finalizer.argocd.argoproj.io/cleanup
    provider:
      kind: AppProject.argoproj.io
      name: ["{spec.project}", default]
      namespace: "{status.controllerNamespace}"
    reason: Argo CD needs to delete the application's resources
    protectedBy: resources-finalizer.argocd.argoproj.io

controllers:
  - name: argocd
    finalizers: "*.argocd.argoproj.io*"
    kinds: [Application.argoproj.io, AppProject.argoproj.io]
    workload: [{labels: {app.kubernetes.io/name: argocd-application-controller}}, {name: argocd-application-controller}]
  - name: argocd-applicationset
    finalizers: resources-finalizer.argocd.argoproj.io
    kinds: ApplicationSet.argoproj.io
    workload:
      - labels: {app.kubernetes.io/name: argocd-applicationset-controller}
      - name: argocd-applicationset-controller

# The server and the ApplicationSet controller add finalizers to Applications, but only the application
# controller removes them.
appliers: [argocd-controller, argocd-server, argocd-applicationset-controller]
