#!/usr/bin/env bash
# Builds the static x86-64 program, packs it, and runs the main job with it. With --debug it builds faster.
# Needs Debian's musl-tools and libunwind-14-dev, and micromamba for Rust's source. Where rustup can add the musl
# target, `cargo build --release --target x86_64-unknown-linux-musl` is all that it takes.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/cross-toolchain.sh
target=x86_64-unknown-linux-musl
if [ "${1:-}" = --debug ]; then profile=dev folder=debug; else profile=release folder=release; fi

# What rustup's target would bring beside the standard library.
parts=$work/musl-parts
if [ ! -f "$parts/libunwind.a" ]; then
  mkdir -p "$parts"
  cp /usr/lib/x86_64-linux-musl/{*crt*.o,libc.a} "$(gcc -print-file-name=crtbeginS.o)" "$(gcc -print-file-name=crtendS.o)" "$parts"
  # Debian's libunwind calls one function that only glibc has.
  musl-gcc -fPIC -c -o "$parts/checked.o" -x c - <<'C'
#include <stdarg.h>
#include <stdio.h>
int __fprintf_chk(FILE *file, int flag, const char *format, ...) {
  va_list values;
  va_start(values, format);
  int written = vfprintf(file, format, values);
  va_end(values);
  return written;
}
C
  cp /usr/lib/llvm-14/lib/libunwind.a "$parts"
  ar rs "$parts/libunwind.a" "$parts/checked.o"
fi
own=$(rustc --print sysroot)/lib/rustlib/$target/lib
if [[ $own == "$work"/* ]]; then
  mkdir -p "$own"
  ln -sfn "$parts" "$own/self-contained"
fi

CC_x86_64_unknown_linux_musl=musl-gcc cargo build --locked -Zbuild-std --profile "$profile" --target "$target"
program=$CARGO_TARGET_DIR/$target/$folder/hermesctl
python3 dist/package.py --hermesctl "$program" --out "$work/static-release" "linux-x64=$program"
HERMESCTL_CACHE_DIR=$work/static-cache "$program" try openwolf
