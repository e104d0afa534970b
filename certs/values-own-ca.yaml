# pruneguard issues and renews the serving certificate, signed by the CA in this Secret:
#   kubectl -n pruneguard-system create secret tls pruneguard-ca --cert ca.crt --key ca.key
tls:
  source: ca
  caSecret: pruneguard-ca
