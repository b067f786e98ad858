#!/usr/bin/env bash
# On Debian and Ubuntu, installs whichever are missing of Qt's system libraries and the packages given as arguments.
set -euo pipefail
command -v apt-get >/dev/null || exit 0

missing=()
for package in libdbus-1-3 libegl1 libfontconfig1 libgl1 libglib2.0-0 libx11-xcb1 libxcb-cursor0 libxcb-icccm4 \
    libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-sync1 libxcb-xfixes0 \
    libxcb-xkb1 libxkbcommon-x11-0 fonts-dejavu-core "$@"; do
    # Newer releases add t64 to some names.
    states=$(dpkg-query -W -f '${db:Status-Abbrev}\n' "$package" "${package}t64" 2>/dev/null || true)
    grep -q '^ii' <<<"$states" || missing+=("$package")
done
command -v uv >/dev/null || (cd / && python3 -c 'import ensurepip' 2>/dev/null) || missing+=(python3-venv)
((${#missing[@]})) || exit 0

echo "Installing ${missing[*]}"
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
if [[ " ${missing[*]} " == *" orthanc "* && -d /run/systemd/system ]]; then
    # Debian starts it as a service that is reachable from the network. The tests start their own instance.
    "${as_root[@]}" systemctl disable --now orthanc
fi
