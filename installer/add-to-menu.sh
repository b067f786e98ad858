#!/usr/bin/env bash
# Adds UBIX Viewer, from the directory that this script is in, to the current user's application menu.
set -euo pipefail
directory=$(cd "$(dirname "$0")" && pwd)
menu=${XDG_DATA_HOME:-$HOME/.local/share}/applications
entry=$(<"$directory/ubix-viewer.desktop")
mkdir -p "$menu"
printf '%s\n' "${entry//@DIRECTORY@/"$directory"}" >"$menu/ubix-viewer.desktop"
echo "Added $menu/ubix-viewer.desktop"
