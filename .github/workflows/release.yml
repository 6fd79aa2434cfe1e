name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { platform: linux-x64, os: ubuntu-latest, target: x86_64-unknown-linux-musl }
          - { platform: linux-arm64, os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { platform: darwin-arm64, os: macos-latest, target: aarch64-apple-darwin }
          - { platform: darwin-x64, os: macos-15-intel, target: x86_64-apple-darwin }
          - { platform: win32-x64, os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95.0 --profile minimal --target "$TARGET"
      - name: Install the C compiler for a static program
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: cargo +1.95.0 build --release --locked --target "$TARGET"
      - name: The main job, on a real Hermes
        run: '"target/$TARGET/release/hermesctl" try openwolf'
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: |
            target/${{ matrix.target }}/release/hermesctl
            target/${{ matrix.target }}/release/hermesctl.exe

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v7
        with:
          path: programs
      - name: Pack each program, if it matches its tag
        run: |
          chmod +x programs/linux-x64/hermesctl
          if [ "$(programs/linux-x64/hermesctl --version)" != "hermesctl ${GITHUB_REF_NAME#v}" ]; then
            echo "::error::The tag and the version in Cargo.toml differ."
            exit 1
          fi
          pairs=()
          for program in programs/*/*; do pairs+=("$(basename "$(dirname "$program")")=$program"); done
          python3 dist/package.py --hermesctl programs/linux-x64/hermesctl --out release "${pairs[@]}"
      - name: Publish the release with all of its files
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" release/* --verify-tag --generate-notes
