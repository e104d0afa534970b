# cert-manager issues and renews the serving certificate, and injects the CA bundle.
tls:
  source: certManager
  # Without an issuer of yours, the chart makes a CA. Yours must fill in `ca.crt`, which ACME does not.
  # issuerRef: {kind: ClusterIssuer, name: internal-ca}
