# shellcheck shell=bash
# Sourced by the scripts that build for another system. The standard library is built from source, so that no other
# toolchain has to be installed. It needs rustup's rust-src, or micromamba to fetch that.
work=$PWD/target/other-systems
mkdir -p "$work"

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
