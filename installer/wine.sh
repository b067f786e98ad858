#!/usr/bin/env bash
# Runs UBIX Viewer on a Windows build of Python under Wine. It needs Debian or Ubuntu on x86-64, and micromamba.
#   installer/wine.sh smoke          doctor, analyze, report and the window, on the synthetic demo
#   installer/wine.sh test [ARG...]  pytest; by default the engine, record and command tests
#   installer/wine.sh freeze         build the frozen Windows application in dist, and test it
#   installer/wine.sh python ARG...  anything else
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/ubix-viewer/wine
python_directory=$prefix/python
site_packages=$python_directory/Lib/site-packages
system_directory=$prefix/drive/drive_c/windows/system32

export WINEPREFIX=$prefix/drive WINEDEBUG=-all WINEDLLOVERRIDES="mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b"
export WINEPATH="Z:$python_directory/Library/bin"
unset PYTHONDONTWRITEBYTECODE PYTHONPATH QT_QPA_PLATFORM

create_environment() {
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$python_directory" --platform win-64 --override-channels \
        --channel conda-forge "python=$(<.python-version)" >/dev/null
    installer/uv.sh pip install --quiet --target "$site_packages" --python-platform windows \
        --python-version "$(<.python-version)" --only-binary :all: --link-mode copy \
        --requirements pyproject.toml --extra test --extra installer
    xvfb-run --auto-servernum sh -c 'wineboot --init && winecfg -v win10 && wineserver --wait' 2>/dev/null
    rm "$python_directory/DLLs/_wmi.pyd" # Wine's WMI is incomplete
    # Wine's C runtime lacks functions that NumPy calls, and it has no ICU library, which Qt links to.
    # In the system directory, the frozen application finds both substitutes, and the ICU stub is not bundled.
    cp --remove-destination "$python_directory/ucrtbase.dll" "$system_directory"
    cp /usr/x86_64-w64-mingw32/lib/zlib1.dll "$system_directory/icuuc.dll"
    # With a colour profile present, Qt calls WcsCreateIccProfile, which Wine does not implement.
    rm -f "$system_directory"/spool/drivers/color/*.icm
    touch "$prefix/ready"
}

add_random_number_library() {
    # Hypothesis imports ProcessPrng, which Wine lacks. This library forwards it to RtlGenRandom.
    installer/system-packages.sh binutils-mingw-w64-x86-64
    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$prefix/bcryptprimitives.def"
    x86_64-w64-mingw32-ld --shared --entry 0 -o "$system_directory/bcryptprimitives.dll" "$prefix/bcryptprimitives.def"
}

run_python() {
    # Python under Wine needs its standard streams to be pipes or a terminal.
    : | xvfb-run --auto-servernum --server-args="-screen 0 1366x768x24" \
        sh -c 'wine "$@"; status=$?; wineserver --kill; exit $status' wine "$python_directory/python.exe" "$@" 2>&1 | cat
}

installer/system-packages.sh wine wine64 libz-mingw-w64 xvfb xauth
[[ $prefix/ready -nt pyproject.toml && $prefix/ready -nt installer/wine.sh ]] || create_environment
printf 'Z:%s\n' "$PWD" "$PWD/engine" "$PWD/training" "$PWD/resources" >"$site_packages/ubix_viewer.pth"
# Wine does not implement CopyFile2, which shutil uses if it is present.
echo "import _winapi; vars(_winapi).pop('CopyFile2', None)" >"$site_packages/wine_workaround.pth"

action=${1:-}
shift || true
case $action in
smoke) run_python installer/check_install.py --native-window ;;
test)
    (($#)) || set -- tests/anatomy tests/engine tests/readers tests/record tests/cli \
        tests/viewer/test_opening.py::test_file_dialog_leaves_no_directory_in_qt_settings
    add_random_number_library
    mkdir -p "$WINEPREFIX/dosdevices/unc/server/share" # Wine maps the UNC path to this local directory
    export UBIX_TEST_SHARE='\\server\share'
    run_python -m pytest "$@"
    ;;
freeze) run_python -m installer --no-setup ;;
python) run_python "$@" ;;
*)
    echo "usage: installer/wine.sh smoke|test|freeze|python [ARG...]" >&2
    exit 2
    ;;
esac
