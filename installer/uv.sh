#!/usr/bin/env bash
# Runs uv with the given arguments. If uv is not on PATH, it is first installed into .uv with any Python 3.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

command -v uv >/dev/null && exec uv "$@"
if [[ ! -x $root/.uv/bin/uv ]]; then
    (cd / && python3 -m venv "$root/.uv") # outside the checkout, where pyenv does not apply .python-version
    "$root/.uv/bin/pip" install --quiet --only-binary :all: uv
fi
exec "$root/.uv/bin/uv" "$@"
