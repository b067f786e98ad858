#!/usr/bin/env bash
# Installs what the tests need, then runs pytest with the given arguments.
set -euo pipefail
cd "$(dirname "$0")/.."

# The tests start Orthanc and dcmqrscp, validate reports with dciodvfy, and print names in many scripts.
installer/system-packages.sh orthanc dcmtk dicom3tools openssl poppler-utils fonts-noto-core fonts-noto-cjk
unset PYTHONDONTWRITEBYTECODE # many tests start a process, which would compile every library again
OMP_NUM_THREADS=1 exec installer/uv.sh run --extra dev pytest -n auto --maxprocesses 4 --dist loadfile "$@"
