#!/bin/sh
# Writes ca.crt and ca.key into a new folder, for values-own-ca.yaml. Needs openssl.
set -eu
folder=${1:?usage: make-ca.sh NEW-FOLDER}
umask 077
mkdir "$folder"
openssl req -x509 -config /dev/stdin -days 1825 -nodes \
  -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -pkeyopt ec_param_enc:named_curve \
  -keyout "$folder/ca.key" -out "$folder/ca.crt" <<'CONFIG'
[req]
prompt = no
distinguished_name = subject
x509_extensions = authority
[subject]
CN = pruneguard CA
[authority]
basicConstraints = critical, CA:TRUE, pathlen:0
keyUsage = critical, keyCertSign, cRLSign
subjectKeyIdentifier = hash
CONFIG
