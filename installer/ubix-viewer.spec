# The PyInstaller spec of the window and the command, which share one directory of libraries.
import re
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_submodules, copy_metadata

import ubix_resources
from installer.licences import find_unlisted_modules, list_runtime_distributions, write_licences

# File readers, decoders and subcommands are imported by name, which PyInstaller cannot follow.
CODECS = ("_shared", "_shared_cython", "_jpeg", "_jpeg2k", "_jpegls", "_imcd", "_deflate", "_zlib", "_zstd")
# NVIDIA's libraries may not be redistributed by us, and a bundled GTK conflicts with the desktop's.
# On Windows their names lack the "lib", as in cublas64_13.dll.
NVIDIA = r"(^|[/\\])(lib)?(cu(blas|da|dnn|fft|rand)|nv(cuda|rtc|infer|onnx|jit))|tensorrt"
EXCLUDED_FILES = re.compile(rf"{NVIDIA}|lib(gtk|gdk)|qgtk3|translations", re.IGNORECASE)

analysis = Analysis(
    ["launch.py"],
    hiddenimports=[*collect_submodules("ubix_engine.io"), *collect_submodules("ubix_viewer"), *(f"imagecodecs.{name}" for name in CODECS)],
    hookspath=[str(Path(SPECPATH) / "hooks")],
    datas=[
        (str(ubix_resources.DIRECTORY), "ubix_resources"),
        (str(ubix_resources.MODEL_CARD), "ubix_resources"),
        *(entry for each in list_runtime_distributions() for entry in copy_metadata(each.name)),
    ],
    # GNU Readline is under the GPL, and is not used.
    excludes=["readline", "ubix_training", "tkinter", *find_unlisted_modules()],
)
analysis.binaries = [entry for entry in analysis.binaries if not EXCLUDED_FILES.search(entry[0])]
# A Python that ships its own libexpat needs that one, and not the older system library that fontconfig links to.
python_libraries = Path(sys.base_prefix, "lib")
analysis.binaries = [
    (name, str(python_libraries / name) if kind == "BINARY" and (python_libraries / name).is_file() else source, kind)
    for name, source, kind in analysis.binaries
]
analysis.datas = [entry for entry in analysis.datas if not EXCLUDED_FILES.search(entry[0]) and "__pycache__" not in entry[0]]
write_licences(Path(workpath).parent / "THIRD-PARTY-LICENCES.txt", [Path(entry[1]) for entry in analysis.binaries])

modules, icon = PYZ(analysis.pure), str(Path(workpath).parent / "ubix-viewer.png")
programs = [
    EXE(modules, analysis.scripts, exclude_binaries=True, name=name, console=name == "ubix", icon=icon)
    for name in ("ubix-viewer", "ubix")
]
COLLECT(*programs, analysis.binaries, analysis.datas, name="ubix-viewer")
