"""Fixtures for real windows on a scripted model, so that no network runs."""

import gc
import threading
from dataclasses import replace
from datetime import date
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QFileDialog

from tests import analysis_factory
from tests.viewer.input_events import TIMEOUT_MS, wait_for_plots
from ubix_engine import Ensemble
from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.scan.volume import Localizer, Patient, ScanInfo
from ubix_engine.staging.pooling import VolumePooling
from ubix_viewer.qt.app import configure_application
from ubix_viewer.qt.shell.window import MainWindow
from ubix_viewer.services import ensemble_loader

DOE, ROE = Patient("Doe, Jo", "77", date(1950, 2, 3)), Patient("Roe, Al", "78", date(1941, 5, 6))
BSCAN_COUNT, CENTRAL_INDEX, DRUSE_INDEX = 25, 12, 14
_THREAD_EXIT_TIMEOUT_SECONDS = 10


def _list_classes(lesion_class, indices):
    return [lesion_class if index in indices else analysis_factory.NONE for index in range(BSCAN_COUNT)]


HEALTHY_EYE = {"stages": [analysis_factory.NONE] * BSCAN_COUNT}
DRUSEN_EYE = {
    "stages": _list_classes(analysis_factory.DRUSEN, (DRUSE_INDEX - 1, DRUSE_INDEX)),
    "artifact": {1: 0.9, 23: 0.9},
    "lesions": {DRUSE_INDEX - 1: {"drusen": [(60, 50, 300)]}, DRUSE_INDEX: {"drusen": [(60, 96, 400)]}},
}
WET_EYE = {
    "stages": _list_classes(analysis_factory.NEOVASCULAR, (11, 12, 13)),
    "lesions": {index: {"fluid": 2} for index in (11, 12, 13)},
}


class ScriptedEnsemble(Ensemble):
    """Returns the outputs registered for a volume's digest. Clearing ``gate`` blocks it after the central layers."""

    def __init__(self):
        self.manifest, self.fingerprint = analysis_factory.create_manifest(five=True), "scripted"
        self.runtime = SimpleNamespace(device="cpu", why_not_cuda="it was not requested")
        self.segmentation_network = SimpleNamespace(fingerprint="scripted")
        self.pooling = VolumePooling(self.manifest.pooling)
        self.outputs, self.run_count, self.gate = {}, 0, threading.Event()
        self.gate.set()

    def load_volume(self, series):
        return series.load(), None

    def _run_networks(self, volume, progress, chunk_size, on_layers, inference):
        self.run_count += 1
        if on_layers:
            rows = np.array([30.0, 62, 66, 68])[None, :, None].repeat(volume.pixels.shape[2], axis=2)
            on_layers(np.array([len(volume) // 2]), rows)
        self.gate.wait(TIMEOUT_MS / 1000)
        if outputs := self.outputs.get(volume.digest):
            return outputs
        return analysis_factory.create_analysis([analysis_factory.NONE] * len(volume), five=True).outputs


@pytest.fixture(scope="session", autouse=True)
def application(qapp):
    configure_application(qapp)
    yield qapp
    gc.unfreeze()
    gc.enable()


@pytest.fixture(autouse=True)
def check_for_leaks(application):
    """Fail a test that leaves a thread running or a top-level widget alive."""
    initial_threads, initial_widgets = set(threading.enumerate()), set(QApplication.topLevelWidgets())
    yield
    new_threads = set(threading.enumerate()) - initial_threads
    for thread in new_threads:
        thread.join(_THREAD_EXIT_TIMEOUT_SECONDS)
    assert not [thread.name for thread in new_threads if thread.is_alive()], "the test leaked threads"
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    if set(QApplication.topLevelWidgets()) - initial_widgets:  # a widget without a parent may await collection
        gc.unfreeze()
        gc.collect()
    new_widgets = set(QApplication.topLevelWidgets()) - initial_widgets
    assert not [type(widget).__name__ for widget in new_widgets], "the test leaked widgets"


@pytest.fixture
def scripted_ensemble(monkeypatch):
    """Replace the shipped model. A bundle directory that a test names is still loaded."""
    ensemble = ScriptedEnsemble()
    monkeypatch.setattr(
        ensemble_loader, "Ensemble", lambda directory, device: Ensemble(directory, device) if directory else ensemble
    )
    yield ensemble
    ensemble.gate.set()


@pytest.fixture
def make_series(scripted_ensemble):
    """Return a factory of series with unique pixels, for which the model's outputs follow ``script``."""
    seeds = count()

    def create_series(script=DRUSEN_EYE, patient=DOE, **metadata):
        analysis, seed = analysis_factory.create_analysis(five=True, **script), next(seeds)
        pixels = np.random.default_rng(seed).integers(0, 256, analysis.volume.pixels.shape, dtype=np.uint8)
        scripted_ensemble.outputs[replace(analysis.volume, pixels=pixels).digest] = analysis.outputs
        lines = np.array([[[10, y], [90, y]] for y in np.linspace(90, 10, len(pixels))])
        defaults = {"spacing": analysis.volume.spacing, "laterality": "OD", "first_at_bottom": True, "patient": patient}
        info = ScanInfo(**defaults | {"source": f"/scans/{patient.name}/{seed}.dcm"} | metadata)
        return Series(info, len(pixels), lambda: DecodedScan(pixels, localizer=Localizer(pixels[0, :100, :100], lines)))

    return create_series


@pytest.fixture
def make_window(qtbot):
    """Return a factory of active main windows, sized for a 1366 x 768 screen. They are closed after the test."""
    windows = []

    def create_window(**options):
        windows.append(window := MainWindow(device="cpu", **options))
        window.resize(1366, 728)
        window.show()
        window.activateWindow()
        qtbot.waitUntil(window.isActiveWindow)
        return window

    yield create_window
    for window in windows:
        assert window.isHidden() or window.close()
        window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def window(scripted_ensemble, make_window):
    return make_window(grader="Ann")


@pytest.fixture
def scan_state(window):
    return window.session.scan_state


@pytest.fixture
def page(window):
    return window.page


@pytest.fixture
def result_panel(page):
    return page.result_panel


@pytest.fixture
def grading_panel(page):
    return page.grading_panel


@pytest.fixture
def load_scan(qtbot):
    """Return a function that opens a series or a path in a window, and waits for the analysis, even if masked."""

    def open_and_wait(window, scan):
        if isinstance(scan, Series):
            window.loader.open_series(scan)
        else:
            window.open_path(scan)
        scan_state, error_banner = window.session.scan_state, window.error_banner
        qtbot.waitUntil(lambda: bool(scan_state.retina_rows or error_banner.text()), timeout=TIMEOUT_MS)
        assert error_banner.text() == ""
        qtbot.waitUntil(lambda: window.page.eye_history.is_loaded, timeout=TIMEOUT_MS)
        wait_for_plots(qtbot, window)
        return window

    return open_and_wait


@pytest.fixture
def opened_window(window, load_scan, make_series):
    return load_scan(window, make_series())


@pytest.fixture
def stub_save_dialog(monkeypatch):
    """Return a function that makes the save dialog select ``path``. It returns the list of the suggested paths."""

    def set_path(path):
        suggested_paths = []

        def select_path(parent, title, suggested_path, *_):
            suggested_paths.append(suggested_path)
            return str(path), ""

        monkeypatch.setattr(QFileDialog, "getSaveFileName", select_path)
        return suggested_paths

    return set_path
