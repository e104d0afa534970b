# A tag such as v0.1.0 publishes the image and the chart to the repository owner's registry on GitHub,
# and attaches the wheel and the chart to a release.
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
        run: PIP_CONSTRAINT=requirements-dev.lock pip wheel --no-deps --wheel-dir dist .
      - name: Publish the image
        run: |
          docker buildx build --push --platform linux/amd64,linux/arm64 --provenance true --sbom true \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$OWNER/pruneguard:$VERSION" .
      - name: Publish the chart, which names that image
        run: |
          sed -i "s|^  repository: .*|  repository: $OWNER/pruneguard|" deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          helm push "dist/pruneguard-$VERSION.tgz" "oci://$OWNER/charts"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
