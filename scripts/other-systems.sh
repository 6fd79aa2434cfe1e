#!/usr/bin/env bash
# From Linux, as root: runs the Windows build's unit tests under Wine, and lints the macOS build.
# Needs Debian's gcc-mingw-w64-x86-64-win32, wine, wine64, clang and llvm, and rustup or micromamba for Rust's source.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/cross-toolchain.sh

# ring's C needs nothing of Apple's SDK but this header.
mkdir -p "$work/include"
echo '#define TARGET_OS_OSX 1' >"$work/include/TargetConditionals.h"
CC_aarch64_apple_darwin=clang AR_aarch64_apple_darwin=llvm-ar \
  CFLAGS_aarch64_apple_darwin="-nostdlibinc -DRING_CORE_NOSTDLIBINC=1 -I$work/include" \
  cargo clippy --locked -Zbuild-std --target aarch64-apple-darwin --all-targets -- -D warnings

export WINEPREFIX=$work/wine
. scripts/wine-prefix.sh
trap 'wineserver --kill || true' EXIT
CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER="unshare --net wine" \
  cargo test --locked -Zbuild-std --target x86_64-pc-windows-gnu --bin hermesctl
