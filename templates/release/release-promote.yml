name: Promote to production

on:
  workflow_dispatch:
    inputs:
      version:
        description: The version in the test store, such as 1.2.0
        required: true
        type: string
      percent:
        description: The share of machines that get it first, such as 5; empty for everyone at once
        type: string

permissions:
  contents: read

jobs:
  store:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: production
    concurrency: release-store-production
    permissions:
      contents: read
      actions: write
    outputs:
      news: ${{ steps.promote.outputs.news }}
      # The version, once it is stable and goes to everyone.
      stable: ${{ steps.promote.outputs.stable }}
    steps:
      - uses: actions/checkout@v5
      # @SET_UP@
      - id: promote
        name: Copy the same bytes
        # With no login for the test store, it is read as its clients read it.
        env:
          VERSION: ${{ inputs.version }}
          PERCENT: ${{ inputs.percent }}
          HERMESCTL_SIGNING_KEY: ${{ secrets.HERMESCTL_SIGNING_KEY }}
          HERMESCTL_KEY_PASSWORD: ${{ secrets.HERMESCTL_KEY_PASSWORD }}
          TEST_ACCESS_KEY_ID: ${{ secrets.TEST_STORE_ACCESS_KEY_ID }}
          TEST_SECRET_ACCESS_KEY: ${{ secrets.TEST_STORE_SECRET_ACCESS_KEY }}
          PRODUCTION_ACCESS_KEY_ID: ${{ secrets.STORE_ACCESS_KEY_ID }}
          PRODUCTION_SECRET_ACCESS_KEY: ${{ secrets.STORE_SECRET_ACCESS_KEY }}
        run: |
          hermesctl release promote "$VERSION" --from test --to production --percent "${PERCENT:-100}" --json >"$RUNNER_TEMP/promoted.json"
          jq -r '"news=\(.distribution) \(.version) goes to \(.percent)% of the machines on \(.channel).",
            (select(.percent < 100) | "staged=true"),
            (select(.channel == "latest" and .percent == 100) | "stable=\(.version)")' "$RUNNER_TEMP/promoted.json" >>"$GITHUB_OUTPUT"
          hermesctl release verify production --version "$VERSION" --out "$RUNNER_TEMP/release"
      - if: always() && steps.promote.outputs.staged
        name: Turn the rollout's schedule on
        env:
          GH_TOKEN: ${{ github.token }}
        run: if [ -f .github/workflows/release-rollout.yml ]; then gh workflow enable release-rollout.yml; fi
      - uses: actions/upload-artifact@v6
        with:
          retention-days: 7
          name: release
          path: ${{ runner.temp }}/release

  # @DISTRIBUTE@

  # @NOTIFY@
