"""Collects the licences of everything in the frozen application."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Iterator
from importlib.metadata import Distribution, distribution, packages_distributions
from pathlib import Path

from packaging.requirements import Requirement

import ubix_resources

_PROJECT = Path(__file__).parents[1] / "pyproject.toml"
_LICENCE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
_QT = """Qt and PySide6 are used under the GNU Lesser General Public License, version 3:
https://www.gnu.org/licenses/lgpl-3.0.html. Their source is at https://code.qt.io.
They are separate libraries in _internal/PySide6, which you may replace."""


def list_runtime_distributions() -> list[Distribution]:
    """Return the transitive dependencies of UBIX Viewer on this platform, without extras."""
    found, pending = {}, tomllib.loads(_PROJECT.read_text("utf-8"))["project"]["dependencies"]
    while pending:
        requirement = Requirement(pending.pop())
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            package = distribution(requirement.name)
            if package.name not in found:
                found[package.name] = package
                pending += package.requires or []
    return list(found.values())


def find_unlisted_modules() -> list[str]:
    """Return the other installed top-level modules, which an optional import would bundle without their licences."""
    listed = {"ubix-viewer", *(package.name for package in list_runtime_distributions())}
    return [
        module
        for module, owners in packages_distributions().items()
        if listed.isdisjoint(owners) and module.isidentifier() and module not in sys.stdlib_module_names
    ]


def write_licences(path: Path, binaries: list[Path]) -> None:
    """Write the licences of all dependencies, and of the system libraries among `binaries`, to `path`."""
    texts = [f"{'=' * 80}\n{title}\n{'=' * 80}\n\n{text}\n" for title, text in _collect_licences(binaries)]
    path.write_text("\n".join(texts), "utf-8")


def _collect_licences(binaries: list[Path]) -> Iterator[tuple[str, str]]:
    yield "Qt", _QT
    files = {"Inter typeface": [ubix_resources.FONTS / "OFL.txt"]}
    files["GNU licences"] = [Path("/usr/share/common-licenses", name) for name in ("LGPL-2.1", "LGPL-3", "GPL-3")]
    files["Python"] = [Path(sysconfig.get_path(scheme_key), "LICENSE.txt") for scheme_key in ("stdlib", "data")]
    for package in (
        *list_runtime_distributions(),
        distribution("pyinstaller"),
    ):  # its launcher is part of both programs
        title = f"{package.name} {package.version}"
        files[title] = [Path(file.locate()) for file in package.files or [] if _LICENCE.search(str(file))]
        yield (
            title,
            "\n".join(package.metadata.get_all("License-Expression") or package.metadata.get_all("License") or []),
        )
    files |= {package: [Path("/usr/share/doc", package, "copyright")] for package in _find_system_packages(binaries)}
    for title, paths in files.items():
        for path in paths:
            if path.is_file() and path.suffix not in (".py", ".pyc"):
                yield f"{title}: {path.name}", path.read_text("utf-8", errors="replace")


def _find_system_packages(binaries: list[Path]) -> list[str]:
    """Return the Debian packages that own the system libraries among `binaries`."""
    patterns = [
        f"*/{path.resolve().name}"
        for path in binaries
        if path.is_relative_to("/lib") or path.is_relative_to("/usr/lib")
    ]
    if not (patterns and shutil.which("dpkg")):
        return []
    owners = subprocess.run(["dpkg", "--search", *patterns], capture_output=True, text=True, check=False).stdout
    return sorted({line.partition(":")[0] for line in owners.splitlines()})
