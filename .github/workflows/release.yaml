# A tag such as v0.1.0 publishes the image and the chart to the repository owner's registry on GitHub, each with a
# signature and an SBOM, and attaches the wheel, the chart and the SBOM to a release. docs/security.md says how to
# verify them.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
      id-token: write  # cosign signs as this workflow, with no key to keep
    env:
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Check the tag against the package's version
        run: |
          version=$(python -c 'import webhook; print(webhook.__version__)')
          if [ "v$version" != "$GITHUB_REF_NAME" ]; then
            echo "::error::tag $GITHUB_REF_NAME is not the package's version, $version"
            exit 1
          fi
          echo "VERSION=$version" >> "$GITHUB_ENV"
          echo "OWNER=$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_ENV"
      - name: Build the wheel
        run: |
          pip install --no-deps --require-hashes -r requirements-build.lock
          python -m hatchling build --target wheel
      - name: Publish the image
        run: |
          docker buildx build --push --platform linux/amd64,linux/arm64 --provenance true --sbom true \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --metadata-file "$RUNNER_TEMP/image.json" --tag "$OWNER/pruneguard:$VERSION" .
          digest=$(jq --exit-status --raw-output '."containerimage.digest"' "$RUNNER_TEMP/image.json")
          echo "IMAGE=$OWNER/pruneguard@$digest" >> "$GITHUB_ENV"
      - name: Publish the chart, which names that image by its digest
        shell: bash
        run: |
          sed -i -e "s|^  repository: .*|  repository: ${IMAGE%@*}|" -e "s|^  digest: .*|  digest: ${IMAGE#*@}|" \
            deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          digest=$(helm push "dist/pruneguard-$VERSION.tgz" "oci://$OWNER/charts" 2>&1 |
            tee /dev/stderr | grep --only-matching 'sha256:[0-9a-f]*')
          echo "CHART=$OWNER/charts/pruneguard@$digest" >> "$GITHUB_ENV"
      - name: Sign both, and attest the SBOM of what they run
        run: |
          docker buildx imagetools inspect "$IMAGE" --format '{{ json (index .SBOM "linux/amd64").SPDX }}' \
            > dist/pruneguard.spdx.json
          for artifact in "$IMAGE" "$CHART"; do
            cosign sign --yes "$artifact"
            cosign attest --yes --type spdxjson --predicate dist/pruneguard.spdx.json "$artifact"
          done
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
