#!/usr/bin/env bash
# From Linux: runs the Windows build's unit tests under Wine, and lints the macOS build.
# Needs Debian's gcc-mingw-w64-x86-64-win32, wine, wine64, clang and llvm, and rustup or micromamba for Rust's source.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/target/other-systems
mkdir -p "$work/include"

# The standard library is built from source, so that no other toolchain has to be installed.
sysroot=$(rustc --print sysroot)
if [ ! -d "$sysroot/lib/rustlib/src" ]; then
  version=$(rustc --version | cut -d' ' -f2)
  toolchain=$work/rust-$version
  if [ ! -d "$toolchain/lib/rustlib/src" ]; then
    command -v micromamba >/dev/null || { echo "run: rustup component add rust-src" >&2; exit 1; }
    micromamba create --quiet --yes --no-deps --prefix "$work/rust-src" --channel conda-forge "rust-src=${version%.*}"
    mkdir -p "$toolchain"
    cp -a "$sysroot"/{bin,lib} "$toolchain"
    cp -a "$work/rust-src/lib/rustlib/src" "$toolchain/lib/rustlib"
  fi
  export PATH="$toolchain/bin:$PATH"
fi
export RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$work/target

# ring's C needs nothing of Apple's SDK but this header.
echo '#define TARGET_OS_OSX 1' >"$work/include/TargetConditionals.h"
CC_aarch64_apple_darwin=clang AR_aarch64_apple_darwin=llvm-ar \
  CFLAGS_aarch64_apple_darwin="-nostdlibinc -DRING_CORE_NOSTDLIBINC=1 -I$work/include" \
  cargo clippy --locked -Zbuild-std --target aarch64-apple-darwin --all-targets -- -D warnings

export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
wine="wine"
if unshare --net true 2>/dev/null; then wine="unshare --net wine"; fi
random=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
if [ ! -f "$random" ]; then
  $wine wineboot --init
  # Wine 8 lacks the library from which Rust takes random numbers.
  [ -f "$random" ] || x86_64-w64-mingw32-gcc -shared -o "$random" -x c - -ladvapi32 <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG size);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T size) { return SystemFunction036(buffer, size); }
C
fi
trap 'wineserver --kill || true' EXIT
RUSTFLAGS="-D warnings" CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=$wine \
  cargo test --locked -Zbuild-std --target x86_64-pc-windows-gnu --bin hermesctl
