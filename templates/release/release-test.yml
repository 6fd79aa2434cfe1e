name: Test upload

on:
  push:
    branches: ["release/**"]

permissions:
  contents: read

jobs:
  changes:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    outputs:
      matter: ${{ steps.diff.outputs.matter }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - id: diff
        name: Skip a bare version bump, which its tag will build
        env:
          BEFORE: ${{ github.event.before }}
        run: |
          bump='^[-+][[:space:]]*"?(__version__|version)"?[[:space:]]*[=:]'
          if git cat-file -e "$BEFORE^{commit}" 2>/dev/null &&
            git diff --quiet --diff-filter=m "$BEFORE" HEAD &&
            [ "$(git diff --unified=0 "$BEFORE" HEAD | grep -vE '^(\+\+\+|---) [ab]/' | grep -E '^([-+]|Binary)' | grep -cvE "$bump")" = 0 ]; then
            echo "matter=false" >>"$GITHUB_OUTPUT"
          else
            echo "matter=true" >>"$GITHUB_OUTPUT"
          fi

  upload:
    needs: changes
    if: needs.changes.outputs.matter == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: test
    concurrency: release-store-test
    steps:
      - uses: actions/checkout@v5
      # @SET_UP@
      - run: uv build --wheel --out-dir "$RUNNER_TEMP/wheel"
      - env:
          HERMESCTL_DOWNLOAD_TOKEN: ${{ secrets.DOWNLOAD_TOKEN }}
        run: hermesctl release build --wheel "$RUNNER_TEMP"/wheel/*.whl --out "$RUNNER_TEMP/release"
      - name: Upload, without using up the version
        env:
          HERMESCTL_SIGNING_KEY: ${{ secrets.TEST_SIGNING_KEY || secrets.HERMESCTL_SIGNING_KEY }}
          HERMESCTL_KEY_PASSWORD: ${{ secrets.TEST_KEY_PASSWORD || (!secrets.TEST_SIGNING_KEY && secrets.HERMESCTL_KEY_PASSWORD) || '' }}
          TEST_ACCESS_KEY_ID: ${{ secrets.TEST_STORE_ACCESS_KEY_ID || secrets.STORE_ACCESS_KEY_ID }}
          TEST_SECRET_ACCESS_KEY: ${{ secrets.TEST_STORE_SECRET_ACCESS_KEY || secrets.STORE_SECRET_ACCESS_KEY }}
        run: hermesctl release publish "$RUNNER_TEMP/release" --to test --branch >>"$GITHUB_STEP_SUMMARY"

  # @NOTIFY@
