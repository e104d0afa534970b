# For AKS. Without this annotation, AKS keeps rewriting the webhooks' namespace selectors, and Helm and
# pruneguard keep changing them back.
webhookAnnotations:
  admissions.enforcer/disabled: "true"
