"""Freezes the application, runs its smoke test, and packs it into ``dist``."""

import argparse
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import PyInstaller.__main__
from PySide6.QtGui import QIcon

import ubix_resources
from installer.smoke_test import SmokeTest
from ubix_engine import __version__
from ubix_viewer.export.report import start_headless_qt

INSTALLER_DIRECTORY = Path(__file__).parent
BUILD, DIST = INSTALLER_DIRECTORY.parent / "build", INSTALLER_DIRECTORY.parent / "dist"
APPLICATION = DIST / "ubix-viewer"


def freeze_application() -> None:
    """Run PyInstaller, and add the icon and the licences to its output directory."""
    BUILD.mkdir(exist_ok=True)
    start_headless_qt()
    QIcon(str(ubix_resources.ICON)).pixmap(256, 256).save(str(BUILD / "ubix-viewer.png"))
    directory_options = ["--workpath", str(BUILD), "--distpath", str(DIST)]
    PyInstaller.__main__.run(
        [str(INSTALLER_DIRECTORY / "ubix-viewer.spec"), "--noconfirm", "--log-level", "WARN", *directory_options]
    )
    for path in (BUILD / "THIRD-PARTY-LICENCES.txt", BUILD / "ubix-viewer.png", INSTALLER_DIRECTORY.parent / "LICENSE"):
        shutil.copy(path, APPLICATION)


def run_smoke_test() -> None:
    """Test the frozen executables with a temporary record."""
    with TemporaryDirectory() as directory:
        SmokeTest(APPLICATION, Path(directory)).run()


def pack_application(build_setup: bool) -> None:
    """Write an Inno Setup installer if `build_setup`, else a zip file on Windows and a tar file elsewhere."""
    if build_setup:
        subprocess.run(["iscc", f"/DVersion={__version__}", INSTALLER_DIRECTORY / "windows.iss"], check=True)
        return
    if sys.platform == "linux":
        for name in ("ubix-viewer.desktop", "add-to-menu.sh"):
            shutil.copy(INSTALLER_DIRECTORY / name, APPLICATION)
    base_name = DIST / f"ubix-viewer-{__version__}-{sys.platform}-{platform.machine()}"
    archive_format = "zip" if sys.platform == "win32" else "gztar"
    print(f"Wrote {shutil.make_archive(str(base_name), archive_format, DIST, APPLICATION.name)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m installer", description=__doc__)
    parser.add_argument("--no-setup", action="store_true", help="on Windows, write a zip file and not an installer")
    arguments = parser.parse_args()
    freeze_application()
    run_smoke_test()
    pack_application(sys.platform == "win32" and not arguments.no_setup)


if __name__ == "__main__":
    main()
