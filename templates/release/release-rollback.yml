name: Roll back production

on:
  workflow_dispatch:
    inputs:
      channel:
        description: The channel to move
        type: choice
        options: [latest, beta]
        default: latest
      version:
        description: The version to return to; empty for the one before, or to withdraw a staged rollout
        type: string

permissions:
  contents: read

jobs:
  rollback:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: production
    # Not the promotions' group: one that waits for its approval would hold this up.
    concurrency: release-rollback-production
    outputs:
      news: ${{ steps.rollback.outputs.news }}
    steps:
      - uses: actions/checkout@v5
      # @SET_UP@
      - id: rollback
        name: Repoint the channel
        env:
          CHANNEL: ${{ inputs.channel }}
          VERSION: ${{ inputs.version }}
          HERMESCTL_SIGNING_KEY: ${{ secrets.HERMESCTL_SIGNING_KEY }}
          HERMESCTL_KEY_PASSWORD: ${{ secrets.HERMESCTL_KEY_PASSWORD }}
          PRODUCTION_ACCESS_KEY_ID: ${{ secrets.STORE_ACCESS_KEY_ID }}
          PRODUCTION_SECRET_ACCESS_KEY: ${{ secrets.STORE_SECRET_ACCESS_KEY }}
        run: |
          hermesctl release rollback --to production --channel "$CHANNEL" ${VERSION:+--version "$VERSION"} >"$RUNNER_TEMP/said"
          cat "$RUNNER_TEMP/said" >>"$GITHUB_STEP_SUMMARY"
          echo "news=$(head -n 1 "$RUNNER_TEMP/said")." >>"$GITHUB_OUTPUT"

  # @NOTIFY@
