#!/usr/bin/env bash
# Runs the main job on every minor version of Hermes that is published. Each argument is a Python to do that on.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --release --locked
hermesctl=$PWD/target/release/hermesctl
work=$PWD/target/every-hermes

for python in "${@:-python3}"; do
  abi=$("$python" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
  [ -x "$work/tools/bin/uv" ] || { "$python" -m venv "$work/tools" && "$work/tools/bin/pip" install --quiet uv; }
  for minor in 0.14 0.15 0.16 0.17 0.18 0.19; do
    venv=$work/$abi-$minor
    "$work/tools/bin/uv" venv --quiet --allow-existing --no-project --python "$python" "$venv"
    "$work/tools/bin/uv" pip install --quiet --python "$venv" "hermes-agent==$minor.*"
    echo "== Hermes $minor on $abi"
    "$hermesctl" try openwolf --tier loaded --hermes "$venv/bin/hermes"
  done
done
echo "Every version passed."
