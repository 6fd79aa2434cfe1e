#!/usr/bin/env bash
# From Linux, as root: runs the Windows build's main job under Wine, on a real Hermes and a Windows Python.
# Needs Debian's gcc-mingw-w64-x86-64-win32, wine, wine64, locales and iproute2, micromamba, and Python 3.11 or later.
# Arguments name the parts of tests/windows/main_job.py to run; by default, all.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/cross-toolchain.sh
cargo build --locked -Zbuild-std --target x86_64-pc-windows-gnu

# A Chinese user on a Chinese system, whose programs use code page 936.
rig=$work/main-job
export WINEPREFIX=$rig/wine USER='张 三' LOCPATH=$rig/locales
mkdir -p "$LOCPATH"
[ -d "$LOCPATH/zh_CN.UTF-8" ] || localedef -i zh_CN -f UTF-8 "$LOCPATH/zh_CN.UTF-8"
export LC_ALL=zh_CN.UTF-8
. scripts/wine-prefix.sh
drive=$WINEPREFIX/drive_c

if [ ! -f "$rig/downloaded" ]; then
  python3 -m venv "$rig/tools"
  "$rig/tools/bin/pip" install --quiet uv aiohttp
  CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --always-copy --platform win-64 --prefix "$drive/python" \
    --channel conda-forge python=3.11
  # Outside an active environment, this Python finds its libraries only beside itself.
  cp "$drive"/python/Library/bin/*.dll "$drive/python"
  "$rig/tools/bin/uv" pip compile --quiet --python-platform windows --python-version 3.11 tests/windows/packages.txt \
    --output-file "$rig/packages.txt"
  "$rig/tools/bin/pip" download --quiet --no-deps --only-binary :all: --platform win_amd64 --python-version 3.11 \
    --dest "$drive/wheels" --requirement "$rig/packages.txt"
  touch "$rig/downloaded"
fi

cp "$CARGO_TARGET_DIR/x86_64-pc-windows-gnu/debug/hermesctl.exe" "$drive"
# Other people's plugins run here, so there is no network but loopback. Every process ends with the namespace.
unshare --net --pid --fork --kill-child --mount-proc sh -c 'ip link set lo up && "$@"; exit $?' sh \
  "$rig/tools/bin/python" tests/windows/main_job.py "$@"
