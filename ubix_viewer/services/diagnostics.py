"""Versions, the device and the model, for ``ubix doctor`` and the About dialog."""

import platform
from importlib.metadata import PackageNotFoundError, version

from ubix_engine import Ensemble, __version__
from ubix_engine.model.bundle import ENSEMBLE_GRAPH
from ubix_viewer.records.database import get_data_directory
from ubix_viewer.services.pacs.config import PacsError, load_pacs_config

_RUNTIMES = ("onnxruntime-gpu", "onnxruntime")
PACKAGES = (
    *_RUNTIMES,
    "numpy",
    "pillow",
    "pydicom",
    "pynetdicom",
    "imagecodecs",
    "SimpleITK",
    "PySide6-Essentials",
    "pyqtgraph",
    "distributed",
)


def collect_diagnostics(ensemble: Ensemble) -> dict[str, str]:
    """Return labelled lines on the installation and on `ensemble`. It opens no connection."""
    installed = {name: installed_version for name in PACKAGES if (installed_version := _get_version(name))}
    lines = {
        "UBIX Viewer": __version__,
        "Python": platform.python_version(),
        "System": platform.platform(),
        **installed,
    }
    if installed.keys() >= set(_RUNTIMES):
        lines["Problem"] = "Two ONNX Runtimes share one directory. Uninstall both, then install UBIX Viewer again."
    return lines | {
        "Device": describe_device(ensemble),
        "Model": f"{ensemble.manifest.name} {ensemble.manifest.fingerprint}, {ensemble.manifest.members} members",
        "Model SHA-256": ensemble.manifest.checksums[ENSEMBLE_GRAPH],
        "Anatomy network": ensemble.segmentation_network.fingerprint,
        "PACS": _describe_pacs(),
        "Record and log": str(get_data_directory()),
    }


def describe_device(ensemble: Ensemble) -> str:
    """Return the device of `ensemble`, with the reason if it is the CPU."""
    runtime = ensemble.runtime
    return "GPU (CUDA)" if runtime.device == "cuda" else f"CPU, because {runtime.why_not_cuda}"


def _describe_pacs() -> str:
    try:
        config = load_pacs_config()
    except PacsError as error:
        return str(error)
    if not config:
        return "none is set up"
    encryption = "with TLS" if config.tls else "not encrypted"
    return f"{config}, as {config.calling_ae_title}, by C-{config.retrieval.upper()}, {encryption}"


def _get_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
