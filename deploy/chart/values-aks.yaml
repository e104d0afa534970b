# Otherwise AKS rewrites the namespace selectors, and fights over them with Helm and with pruneguard.
webhookAnnotations:
  admissions.enforcer/disabled: "true"
