name: Roll out by the plan

on:
  schedule:
    - cron: "17,47 * * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  store:
    runs-on: ubuntu-latest
    # Not `production`: a bad release must be withdrawn with no reviewer awake.
    environment: rollout
    concurrency: release-rollout-production
    outputs:
      news: ${{ steps.step.outputs.news }}
      # The version, once it is stable and goes to everyone.
      stable: ${{ steps.step.outputs.stable }}
    steps:
      - uses: actions/checkout@v4
      # @SET_UP@
      - id: step
        name: Read the reports, and widen, wait or withdraw
        env:
          HERMESCTL_SIGNING_KEY: ${{ secrets.HERMESCTL_SIGNING_KEY }}
          HERMESCTL_KEY_PASSWORD: ${{ secrets.HERMESCTL_KEY_PASSWORD }}
          PRODUCTION_ACCESS_KEY_ID: ${{ secrets.STORE_ACCESS_KEY_ID }}
          PRODUCTION_SECRET_ACCESS_KEY: ${{ secrets.STORE_SECRET_ACCESS_KEY }}
        run: |
          hermesctl release rollout --to production --auto --json >"$RUNNER_TEMP/step.json"
          jq -r .summary "$RUNNER_TEMP/step.json" | tee -a "$GITHUB_STEP_SUMMARY"
          jq -r 'select(.changed) | "news=\(.summary)"' "$RUNNER_TEMP/step.json" >>"$GITHUB_OUTPUT"
          version=$(jq -r 'select(.action == "completed" and .channel == "latest") | .version' "$RUNNER_TEMP/step.json")
          if [ -n "$version" ]; then
            hermesctl release verify production --version "$version" --out "$RUNNER_TEMP/release"
            echo "stable=$version" >>"$GITHUB_OUTPUT"
          fi
      - if: steps.step.outputs.stable
        uses: actions/upload-artifact@v4
        with:
          name: release
          path: ${{ runner.temp }}/release

  # @DISTRIBUTE@

  # @NOTIFY@
