#!/usr/bin/env bash
# Lays out Hermes 0.22.2 under DIR/home as its installer would: a Git checkout, its own launcher, and environments
# that its own package manager makes. Hermes's code runs only in namespaces that have nothing but loopback.
#   lay-out.sh DIR UV PYTHON     PYTHON is a 3.14 in a prefix of its own. It needs root, git and ip.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
dir=$(realpath -m "$1")
python=$(realpath "$3")
home=$dir/home
root=$home/.hermes
code=$root/hermes-agent
uv=$dir/bin/uv

sealed() {
  local closed=http://127.0.0.1:9
  unshare --net --pid --fork --kill-child --mount-proc sh -c 'ip link set lo up && "$@"' sh \
    env -i HOME="$home" LANG=C.UTF-8 PATH="$home/.local/bin:$dir/bin:/usr/bin:/bin" \
    HTTP_PROXY=$closed HTTPS_PROXY=$closed AWS_EC2_METADATA_DISABLED=true TIRITH_ENABLED=false "$@"
}

rm -rf "$dir"
mkdir -p "$code" "$root/cache/uv" "$root/tools" "$dir/bin"
cp "$2" "$uv"
cd "$code"

# The checkout.
"$uv" pip install -q -p "$python" --no-deps --no-build --require-hashes --link-mode copy --target . -r "$here/../later-hermes.txt"
rm -rf bin .lock
"$python" -I "$here/write_project.py" "$code"
printf '%s\n' __pycache__/ .hermes/ install-stamp.json '*.egg-info' '.update*' '.hermes-*' '.bytecode*' >.gitignore

# uv's cache, from which the package manager builds its environments with no network.
export UV_CACHE_DIR=$root/cache/uv
warm=$dir/warm
mkdir "$warm"
"$uv" lock -q -p "$python"
UV_PROJECT_ENVIRONMENT=$warm/agent "$uv" sync -q -p "$python" --frozen --extra all --no-install-project --no-build
cp pm/pyproject.toml pm/uv.lock "$warm"
UV_PROJECT_ENVIRONMENT=$warm/manager "$uv" sync -q -p "$python" --project "$warm" --locked --no-build
"$uv" pip install -q -p "$warm/manager" setuptools
rm -rf "$warm"
echo 'offline = true' >>pyproject.toml

# `hermes update` would download each other tool that the package manager's lock names.
"$python" -I "$here/bootstrap.py" trim-lock

git init -q -b main
git add -A
git -c user.name=test -c user.email=test@localhost commit -qm 0.22.2
git tag v0.22.2
echo 'model_catalog: {enabled: false}' >"$root/config.yaml"
echo '{}' >"$root/models_dev_cache.json"

sealed "$python" -I "$here/bootstrap.py" tools "$(dirname "$(dirname "$python")")" "$dir/bin"
sealed "$root"/tools/python-*/bin/python3 -I "$here/bootstrap.py" environments
# The first command in a new checkout deletes its bytecode.
sealed hermes config path
# Each test starts from this home, so its bytecode is made once.
"$python" -I -m compileall -q -j 0 "$code" "$root/installs" "$root/tools" >/dev/null || true
