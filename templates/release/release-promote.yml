name: Promote to production

on:
  workflow_dispatch:
    inputs:
      version:
        description: The version in the test store, such as 1.2.0
        required: true
        type: string

permissions:
  contents: read

env:
  VERSION: ${{ inputs.version }}

jobs:
  promote:
    runs-on: ubuntu-latest
    environment: production
    concurrency: release-store-production
    outputs:
      channel: ${{ steps.promote.outputs.channel }}
    steps:
      - uses: actions/checkout@v4
      # @SET_UP@
      - id: promote
        name: Copy the same bytes
        # With no login for the test store, it is read as its clients read it.
        env:
          HERMESCTL_SIGNING_KEY: ${{ secrets.HERMESCTL_SIGNING_KEY }}
          HERMESCTL_KEY_PASSWORD: ${{ secrets.HERMESCTL_KEY_PASSWORD }}
          TEST_ACCESS_KEY_ID: ${{ secrets.TEST_STORE_ACCESS_KEY_ID }}
          TEST_SECRET_ACCESS_KEY: ${{ secrets.TEST_STORE_SECRET_ACCESS_KEY }}
          PRODUCTION_ACCESS_KEY_ID: ${{ secrets.STORE_ACCESS_KEY_ID }}
          PRODUCTION_SECRET_ACCESS_KEY: ${{ secrets.STORE_SECRET_ACCESS_KEY }}
        run: |
          hermesctl release promote "$VERSION" --from test --to production --json >"$RUNNER_TEMP/promoted.json"
          hermesctl release verify production --version "$VERSION" --out "$RUNNER_TEMP/release"
          echo "channel=$(jq -r .channel "$RUNNER_TEMP/promoted.json")" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: ${{ runner.temp }}/release

  pypi:
    needs: promote
    if: needs.promote.outputs.channel == 'latest'
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - run: mkdir dist && cp release/*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          skip-existing: true

  github-release:
    needs: [promote, pypi]
    if: needs.promote.outputs.channel == 'latest'
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          tag=v${VERSION#v}
          # An immutable release takes no files once it is published, so it stays a draft until they are all there.
          gh release view "$tag" >/dev/null 2>&1 || gh release create "$tag" --draft --verify-tag --generate-notes
          is_complete='(.isDraft | not) and any(.assets[]; .name == "SHA256SUMS")'
          if [ "$(gh release view "$tag" --json isDraft,assets --jq "$is_complete")" = true ]; then exit 0; fi
          find release -maxdepth 1 -type f -exec gh release upload "$tag" --clobber {} +
          gh release edit "$tag" --draft=false
