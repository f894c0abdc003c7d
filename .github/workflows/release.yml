# Builds the binaries, packages, image and chart for a tag such as v0.3.0.
# The image and the chart are pushed only if the repository has the variable REGISTRY and the secret REGISTRY_TOKEN.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      IMAGE: ${{ vars.REGISTRY || 'local' }}/${{ github.repository }}:${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod}

      - name: Check that the changelog and the chart have this version
        run: |
          test "$(grep -m 1 '^## ' CHANGELOG.md)" = "## $GITHUB_REF_NAME"
          grep -qx "version: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml
      - run: make test

      - name: Build
        run: |
          docker build --tag "$IMAGE" .
          if [ -n "$REGISTRY" ]; then sed -i "s|^image: .*|image: $IMAGE|" deploy/chart/values.yaml; fi
          helm package deploy/chart --destination dist
          make dist

      - name: Push the image and the chart
        if: vars.REGISTRY != ''
        env:
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"
          helm push dist/lbctl-*.tgz "oci://$REGISTRY/$GITHUB_REPOSITORY_OWNER/charts"

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk '/^## /{n++} n == 1' CHANGELOG.md | tail -n +2 >"$RUNNER_TEMP/notes.md"
          gh release create "$GITHUB_REF_NAME" dist/* --notes-file "$RUNNER_TEMP/notes.md"
