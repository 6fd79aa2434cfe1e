name: Roll out by the plan

# It turns itself off while no rollout is open, and a promotion to a share of the machines turns it on.
on:
  schedule:
    - cron: "17,47 * * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  store:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # Not `production`: a bad release must be withdrawn with no reviewer awake.
    environment: rollout
    concurrency: release-rollout-production
    permissions:
      contents: read
      actions: write
    outputs:
      news: ${{ steps.step.outputs.news }}
      # The version, once it is stable and goes to everyone.
      stable: ${{ steps.step.outputs.stable }}
    steps:
      - uses: actions/checkout@v5
      - name: Turn off, in a repository that has no secrets yet
        env:
          GH_TOKEN: ${{ github.token }}
          SIGNING_KEY: ${{ secrets.HERMESCTL_SIGNING_KEY }}
        run: |
          if [ -z "$SIGNING_KEY" ]; then
            gh workflow disable release-rollout.yml
            echo "::error::Set the secrets that the head of release.toml lists."
            exit 1
          fi
      # @SET_UP@
      - id: step
        name: Read the reports, and widen, wait or withdraw
        env:
          GH_TOKEN: ${{ github.token }}
          HERMESCTL_SIGNING_KEY: ${{ secrets.HERMESCTL_SIGNING_KEY }}
          HERMESCTL_KEY_PASSWORD: ${{ secrets.HERMESCTL_KEY_PASSWORD }}
          PRODUCTION_ACCESS_KEY_ID: ${{ secrets.STORE_ACCESS_KEY_ID }}
          PRODUCTION_SECRET_ACCESS_KEY: ${{ secrets.STORE_SECRET_ACCESS_KEY }}
        run: |
          take_step() { hermesctl release rollout --to production --auto --json >"$RUNNER_TEMP/step.json"; }
          is_open() { [ "$(jq .open "$RUNNER_TEMP/step.json")" = true ]; }
          take_step
          if ! is_open; then
            gh workflow disable release-rollout.yml
            # A promotion may have turned it on a moment before.
            take_step
            if is_open; then gh workflow enable release-rollout.yml; fi
          fi
          jq -r .summary "$RUNNER_TEMP/step.json" | tee -a "$GITHUB_STEP_SUMMARY"
          jq -r 'select(.changed) | "news=\(.summary)"' "$RUNNER_TEMP/step.json" >>"$GITHUB_OUTPUT"
          version=$(jq -r 'select(.action == "completed" and .channel == "latest") | .version' "$RUNNER_TEMP/step.json")
          if [ -n "$version" ]; then
            hermesctl release verify production --version "$version" --out "$RUNNER_TEMP/release"
            echo "stable=$version" >>"$GITHUB_OUTPUT"
          fi
      - if: steps.step.outputs.stable
        uses: actions/upload-artifact@v6
        with:
          retention-days: 7
          name: release
          path: ${{ runner.temp }}/release

  # @DISTRIBUTE@

  # @NOTIFY@
