#!/usr/bin/env bash
# Installs this checkout into .venv on Python 3.14, then starts the viewer with the given arguments.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

"$root/installer/system-packages.sh"
exec "$root/installer/uv.sh" run --project "$root" --compile-bytecode ubix-viewer "$@"
