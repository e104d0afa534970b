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
      when: &cascades
        metadata.finalizers:
          - contains: resources-finalizer.argocd.argoproj.io
          - contains: resources-finalizer.argocd.argoproj.io/foreground
          - contains: resources-finalizer.argocd.argoproj.io/background
    recreates:
      when: {spec.syncPolicy.automated.selfHeal: true}
    skip:
      kinds: CustomResourceDefinition.apiextensions.k8s.io
      marks:
        argocd.argoproj.io/sync-options: {contains: Delete=false}
        helm.sh/resource-policy: keep
    wave: item.syncWave
    waitsUntilGone: true
    retries: true

needs:
  - kind: Application.argoproj.io
    when: *cascades
    provider: {kind: AppProject.argoproj.io, name: "{spec.project}", namespace: "{status.controllerNamespace}"}
    reason: Argo CD needs to delete the application's resources
    protectedBy: resources-finalizer.argocd.argoproj.io

controllers:
  - name: argocd
    finalizers: "*.argocd.argoproj.io*"
    kinds: [Application.argoproj.io, AppProject.argoproj.io]
    workload: [{labels: {app.kubernetes.io/name: argocd-application-controller}}, {name: argocd-application-controller}]

appliers: argocd-controller
