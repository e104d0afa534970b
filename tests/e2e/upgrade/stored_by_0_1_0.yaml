# What pruneguard 0.1.0 (commit c480456) stored on a real API server: a record of each type, and its certificate.
# Only the two private keys, and the metadata that the API server adds, are left out.
apiVersion: v1
data:
  record: '{"type":"deferral","target":["ServiceAccount","upgrade-shop","web"],"uid":"095b2375-4f84-4f80-bdb8-eef64f8519b3","owner":["Release.helm.sh","upgrade-shop","shop"],"release":["Release.helm.sh","upgrade-shop","shop"],"releaseUid":"bce6eade-faae-49bf-880b-bff07ebcf013","user":"admin","at":1798231202.3815942,"blockers":[["Pod","upgrade-shop","web"]],"propagation":"Background","releaseVersion":392,"kinds":["Pod"],"version":1}'
kind: ConfigMap
metadata:
  labels:
    pruneguard.io/record: deferral
  name: pruneguard-deferral-0351b0acdabee5eea9299e4c
  namespace: upgrade-pruneguard
---
apiVersion: v1
data:
  record: '{"type":"observation","kind":"Widget.upgrade.example.com","finalizer":"upgrade.example.com/cleanup","controllers":[{"workload":["Deployment.apps","upgrade-operators","widgets"],"account":"widget-operator","program":"lab.invalid/operator"}],"version":1}'
kind: ConfigMap
metadata:
  labels:
    pruneguard.io/record: observation
  name: pruneguard-observation-f8e0f41729e8dfa7c0208bf2
  namespace: upgrade-pruneguard
---
apiVersion: v1
data:
  record: '{"type":"passage","root":["ConfigMap","upgrade-shop","bundle"],"uid":"48335dfd-4816-420b-bbe3-5c292437f8d5","user":"admin","reason":"the key has leaked","covers":{"72ddc102-72cb-4200-bb17-f6068cfa9695":["Secret","upgrade-shop","overridden"]},"at":1798231200.3725102,"version":1}'
kind: ConfigMap
metadata:
  labels:
    pruneguard.io/record: passage
  name: pruneguard-passage-044cc04e8708cca8250ff3ed
  namespace: upgrade-pruneguard
---
apiVersion: v1
data:
  record: '{"type":"refusal","target":["Secret","upgrade-shop","pruned"],"uid":"a3cb538d-0bcf-4d8e-91a9-d35f3ec20eb4","source":["Kustomization.kustomize.toolkit.fluxcd.io","flux-system","upgrade-shop"],"attempt":0,"at":1798231200.0453482,"version":1}'
kind: ConfigMap
metadata:
  labels:
    pruneguard.io/record: refusal
  name: pruneguard-refusal-f27a25b1c1a51518d0f98d48
  namespace: upgrade-pruneguard
---
apiVersion: v1
data:
  record: '{"type":"uninstall","release":["Release.helm.sh","upgrade-shop","shop"],"uid":"bce6eade-faae-49bf-880b-bff07ebcf013","user":"admin","at":1798231202.2268736,"pods":[["Pod","upgrade-shop","web"]],"hooks":[["ServiceAccount","upgrade-shop","migrate"]],"podMakers":[],"leases":[],"enforced":true,"version":1}'
kind: ConfigMap
metadata:
  labels:
    pruneguard.io/record: uninstall
  name: pruneguard-uninstall-a9266bb73f6beb9c894d2a71
  namespace: upgrade-pruneguard
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJrVENDQVRlZ0F3SUJBZ0lVT2pPR3R0WVZGbXk0SC84M0UvK0M0eWFaZDBrd0NnWUlLb1pJemowRUF3SXcKSlRFak1DRUdBMVVFQXd3YWNISjFibVZuZFdGeVpDQkRRU0EzTnpVNE5tWTROR0poTUdNd0hoY05Nall4TWpJMQpNVGt6T1RVMFdoY05Namt4TWpJME1qQXpPVFUwV2pBbE1TTXdJUVlEVlFRRERCcHdjblZ1WldkMVlYSmtJRU5CCklEYzNOVGcyWmpnMFltRXdZekJaTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEEwSUFCS1NiVUNIVktCQngKOGFGaStLN3UyeHJKTHE2RE9rTk9TZUdSQVZQN1lrakQ3eVFuUGtTN0d2L3UzN1kwUDIyaUwwRjJGT0hGSXlnNwpEQkVVaHVzeTBnQ2pSVEJETUIwR0ExVWREZ1FXQkJTMGFBK1BqSXJHL0g3VWF4V0hGajFzc2xiQTh6QVNCZ05WCkhSTUJBZjhFQ0RBR0FRSC9BZ0VBTUE0R0ExVWREd0VCL3dRRUF3SUJCakFLQmdncWhrak9QUVFEQWdOSUFEQkYKQWlBZzJpck0wVDkwWitYay9PQklvT2ZVQmcwNmg2bGpoN29XU3ZrVEwzMnJ1Z0loQUlvQjZtZkI3WTk0SkF5SgpoMERUdC9yeVBCeENIemUwQko3ck5lZUsxU0ZCCi0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
  ca.key: ''
  tls.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUIyRENDQVgyZ0F3SUJBZ0lVRHJrQ2dkcEs4VG5NYU5reXRCdDBML0RsOUg4d0NnWUlLb1pJemowRUF3SXcKSlRFak1DRUdBMVVFQXd3YWNISjFibVZuZFdGeVpDQkRRU0EzTnpVNE5tWTROR0poTUdNd0hoY05Nall4TWpJMQpNVGt6T1RVMFdoY05NamN3TXpJMU1qQXpPVFUwV2pBVk1STXdFUVlEVlFRRERBcHdjblZ1WldkMVlYSmtNRmt3CkV3WUhLb1pJemowQ0FRWUlLb1pJemowREFRY0RRZ0FFTGlXK1JnQ01XdkhreVM5Y05LTzIzLzFRNm1QVEkwL2gKRlJjZGVSSWtqYmtVZ3FqRFpVa2hTT0F0R1J6OEU5cnRFS3lsbklSaTRydDhBd2phcGJWazM2T0JtakNCbHpBZApCZ05WSFE0RUZnUVVrZU0zZ3dlMjc0Um5NZHNaN2FDS0RjT1NlY3d3REFZRFZSMFRBUUgvQkFJd0FEQVRCZ05WCkhTVUVEREFLQmdnckJnRUZCUWNEQVRBeUJnTlZIUkVFS3pBcGh3Ui9BQUFCZ2lGd2NuVnVaV2QxWVhKa0xuVncKWjNKaFpHVXRjSEoxYm1WbmRXRnlaQzV6ZG1Nd0h3WURWUjBqQkJnd0ZvQVV0R2dQajR5S3h2eCsxR3NWaHhZOQpiTEpXd1BNd0NnWUlLb1pJemowRUF3SURTUUF3UmdJaEFJbWltd096L0daVjhBMklWODJFV21BZHloaG1IL2IrCkdEMkF1cDhjRmhJZUFpRUFoR2g0NGZWVVQ4SjF5R3dxVUpNT2tKSnJ4UzhDSjhuTktEZlVZbkhuS3RRPQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
  tls.key: ''
kind: Secret
metadata:
  annotations:
    pruneguard.io/format-version: '1'
  name: pruneguard-tls
  namespace: upgrade-pruneguard
type: kubernetes.io/tls
