#!/usr/bin/env bash
# Installs the last commit with `cargo install --git`, and runs the main job outside the checkout.
# Arguments go to cargo; with --debug it shares most of its build with the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cargo install --locked --git "file://$PWD" --rev "$(git rev-parse HEAD)" --root "$scratch" --target-dir "$PWD/target" "$@"
cd "$scratch"
HERMESCTL_CACHE_DIR=$scratch/cache bin/hermesctl try openwolf
