#!/bin/sh
# Installs @NAME@, or updates it. Arguments go to hermesctl. --help says what is turned on, and installs nothing.
#
#   HERMESCTL_INSTALL_DIR      where hermesctl goes [default: ~/.local/bin]
#   HERMESCTL_NO_MODIFY_PATH   if set, no shell profile is changed
#
# All of it is one block, so a download that is cut off runs nothing.
{
  set -eu
  folder=@FOLDER@
  hashes=@HASHES@
  bin=${HERMESCTL_INSTALL_DIR:-$HOME/.local/bin}

  fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
  }

  has() {
    command -v "$1" >/dev/null 2>&1
  }

  platform() {
    case $(uname -m) in
      x86_64 | amd64) processor=x64 ;;
      aarch64 | arm64) processor=arm64 ;;
      *) processor=$(uname -m) ;;
    esac
    printf '%s-%s' "$(uname -s | tr '[:upper:]' '[:lower:]')" "$processor"
  }

  sha256() {
    if has sha256sum; then
      sha256sum <"$1"
    elif has shasum; then
      shasum -a 256 <"$1"
    else
      fail "nothing here can check a download" "install sha256sum or shasum"
    fi | cut -d ' ' -f 1
  }

  download() {
    if has curl; then
      case $1 in https:*) redirects='=https' ;; *) redirects='=http,https' ;; esac
      curl --fail --silent --show-error --location --globoff --netrc-optional --retry 2 \
        --proto-redir "$redirects" --output "$2" "$1"
    elif has wget; then
      wget -q -O "$2" "$1"
    else
      fail "nothing here can download" "install curl or wget"
    fi
  }

  version() {
    "$1" --version </dev/null 2>/dev/null | cut -d ' ' -f 2
  }

  # An older hermesctl may not read the state that a newer one wrote, so a newer one stays.
  is_newer() {
    [ "$1" != "$2" ] && [ "$(printf '%s\n' "$1" "$2" | sort -t . -k 1,1n -k 2,2n -k 3,3n | tail -n 1)" = "$1" ]
  }

  fetch_hermesctl() {
    if [ -x "$bin/hermesctl" ] && [ "$(sha256 "$bin/hermesctl")" = "$1" ]; then return; fi
    mkdir -p "$bin" || fail "cannot create $bin" "set HERMESCTL_INSTALL_DIR to a folder that you can write to"
    new=$(mktemp "$bin/.hermesctl.XXXXXX") || fail "cannot write to $bin" "set HERMESCTL_INSTALL_DIR to another folder"
    trap 'rm -f "$new"' EXIT
    trap 'exit 130' HUP INT TERM
    url=$folder/hermesctl-$(platform)
    echo "Downloading hermesctl" >&2
    download "$url" "$new" || fail "cannot download $url" "check the network and any proxy, then try again"
    [ "$(sha256 "$new")" = "$1" ] || fail "$url does not have its sha256" "nothing was installed; tell its publisher"
    chmod 755 "$new"
    [ -n "$(version "$new")" ] || fail "that hermesctl does not run on this system" "nothing was installed; tell its publisher"
    if [ -x "$bin/hermesctl" ] && is_newer "$(version "$bin/hermesctl")" "$(version "$new")"; then
      rm -f "$new"
    else
      mv -f "$new" "$bin/hermesctl"
    fi
  }

  put_on_path() {
    case :$PATH: in *:"$bin":*) return ;; esac
    line="export PATH='$(printf '%s' "$bin" | sed "s/'/'\\\\''/g")':\"\$PATH\""
    if [ -z "${HERMESCTL_NO_MODIFY_PATH:-}" ]; then
      case ${SHELL:-} in */zsh) own=${ZDOTDIR:-$HOME}/.zshrc ;; *) own=$HOME/.profile ;; esac
      for profile in "$own" "$HOME/.bash_profile" "$HOME/.bashrc"; do
        if { [ "$profile" = "$own" ] || [ -f "$profile" ]; } && ! grep -qsFx -e "$line" "$profile"; then
          printf '\n%s\n' "$line" >>"$profile" && echo "Added $bin to PATH in $profile" >&2
        fi
      done
    fi
    printf 'hermesctl is in %s. To use it in this terminal, run:\n  %s\n' "$bin" "$line" >&2
  }

  hash=
  for pair in $hashes; do
    case $pair in "$(platform)"=*) hash=${pair#*=} ;; esac
  done
  for argument in "$@"; do
    case $argument in -h | --help) ;; *) continue ;; esac
    if [ -n "$hash" ]; then
      bin=$(mktemp -d)
      (fetch_hermesctl "$hash") && "$bin/hermesctl" @ARGUMENTS@ "$@" </dev/null && status=0 || status=$?
      rm -rf "$bin"
      exit "$status"
    fi
  done
  if [ -n "$hash" ]; then
    fetch_hermesctl "$hash"
    put_on_path
    hermesctl=$bin/hermesctl
  elif has hermesctl; then
    hermesctl=hermesctl
  elif [ -x "$bin/hermesctl" ]; then
    hermesctl=$bin/hermesctl
  else
    fail "this release has no hermesctl for $(platform), and there is none on PATH" "install hermesctl, then run this again"
  fi
  exec "$hermesctl" @ARGUMENTS@ "$@" </dev/null
}
