#!/bin/sh
# Writes pruneguard.yaml afresh from the chart. Needs helm.
set -eu
cd "$(dirname "$0")"
rendered=$(helm template pruneguard ../chart --namespace pruneguard-system --kube-version 1.30.0 --no-hooks)
printf '%s\n' "# Written by render.sh. Change the chart, not this file." "$rendered" > pruneguard.yaml
