name: Build and deploy to test

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # @SET_UP@
      - run: uv build --wheel --out-dir "$RUNNER_TEMP/wheel"
      - name: Build once
        env:
          HERMESCTL_DOWNLOAD_TOKEN: ${{ secrets.DOWNLOAD_TOKEN }}
        run: hermesctl release build --wheel "$RUNNER_TEMP"/wheel/*.whl --out "$RUNNER_TEMP/release" --expect-version "$GITHUB_REF_NAME"
      - name: Prove it in a real Hermes
        env:
          HERMESCTL_GATE_INPUTS: ${{ secrets.GATE_INPUTS }}
        run: hermesctl try --release "$RUNNER_TEMP/release"
      - uses: actions/upload-artifact@v6
        with:
          retention-days: 7
          name: release
          path: ${{ runner.temp }}/release

  deploy:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: test
    concurrency: release-store-test
    outputs:
      news: ${{ steps.deploy.outputs.news }}
    steps:
      - uses: actions/checkout@v5
      # @SET_UP@
      - uses: actions/download-artifact@v7
        with:
          name: release
          path: ${{ runner.temp }}/release
      - id: deploy
        name: Deploy to test
        env:
          HERMESCTL_SIGNING_KEY: ${{ secrets.TEST_SIGNING_KEY || secrets.HERMESCTL_SIGNING_KEY }}
          HERMESCTL_KEY_PASSWORD: ${{ secrets.TEST_KEY_PASSWORD || (!secrets.TEST_SIGNING_KEY && secrets.HERMESCTL_KEY_PASSWORD) || '' }}
          TEST_ACCESS_KEY_ID: ${{ secrets.TEST_STORE_ACCESS_KEY_ID || secrets.STORE_ACCESS_KEY_ID }}
          TEST_SECRET_ACCESS_KEY: ${{ secrets.TEST_STORE_SECRET_ACCESS_KEY || secrets.STORE_SECRET_ACCESS_KEY }}
        run: |
          hermesctl release publish "$RUNNER_TEMP/release" --to test --allow-older >>"$GITHUB_STEP_SUMMARY"
          hermesctl release verify test --version "$GITHUB_REF_NAME"
          echo "::notice title=Pending promotion::$GITHUB_REF_NAME is in the test store, pending promotion. Run the workflow Promote to production to release it."
          echo "news=$GITHUB_REF_NAME is in the test store, pending promotion." >>"$GITHUB_OUTPUT"

  # @NOTIFY@
