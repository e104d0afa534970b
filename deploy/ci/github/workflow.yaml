# An example for a GitOps repository's .github/workflows. Replace OWNER and the entry folders, and pin each action.
name: pruneguard

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  diff:
    runs-on: ubuntu-24.04 # which has kustomize and gh
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: fluxcd/flux2/action@main
      - uses: OWNER/pruneguard/deploy/ci/github@main
        with:
          path: |
            clusters/prod
            clusters/staging
