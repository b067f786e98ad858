"""Times the main window on the cube. It uses the display if there is one, and otherwise renders offscreen."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QTimer

from benchmarks.common import Table, create_cube, run_in_subprocess
from benchmarks.event_loop import get_application, measure_redraw, measure_stall_for, measure_until
from benchmarks.returning_patient import measure_returning_patient
from tests import writers
from ubix_engine.anatomy.edits import BoundaryEdit
from ubix_engine.anatomy.layers import Boundary
from ubix_viewer.qt.dialogs.preview import PreviewDialog
from ubix_viewer.qt.shell.window import MainWindow
from ubix_viewer.records.gradings import Caliper

type Timings = Iterator[tuple[str, float]]

_BSCAN_COUNT, _WORKLIST_SIZE, _LAUNCH_COUNT = 128, 5000, 5
_LAUNCH_SCRIPT = """
import os, sys, time
from PySide6.QtCore import QTimer
from ubix_viewer.qt import app
def report_and_exit(window):
    window.repaint()
    print(time.time() - float(sys.argv[1]), flush=True)
    os._exit(0)
show = app.MainWindow.show
app.MainWindow.show = lambda window: (show(window), QTimer.singleShot(0, lambda: report_and_exit(window)))
app.main([])
"""


def run_benchmark(directory: Path) -> Table:
    """Yield the table's rows. The scans are written to ``directory``."""
    get_application()
    launch_times = [run_in_subprocess(_LAUNCH_SCRIPT, time.time())[0] for _ in range(_LAUNCH_COUNT)]
    timings = {"Launch to a usable window": statistics.median(launch_times)}
    window = MainWindow()
    window.resize(1920, 1080)
    window.show()
    measure_until(lambda: window.loader.model.loaded)
    timings |= _measure_single_scan(window, writers.write_heyex_xml(directory / "cube", create_cube()))
    timings |= measure_returning_patient(window, directory)
    timings |= _measure_worklist(window, directory / "worklist")
    window.close()
    yield "At 1920 x 1080", "Milliseconds"
    for name, seconds in timings.items():
        yield name, f"{1000 * seconds:.0f}"


def _measure_single_scan(window: MainWindow, path: Path) -> Timings:
    scan_state, cursor, editor = window.session.scan_state, window.session.cursor, window.session.editor
    window.open_path(path)
    image_seconds, read_stall = measure_until(lambda: scan_state.scan)
    layer_seconds, layer_stall = measure_until(
        lambda: scan_state.get_provisional_boundaries(cursor.index) is not None or scan_state.analysis
    )
    result_seconds, analysis_stall = measure_until(lambda: scan_state.analysis)
    yield "Open to images", image_seconds
    yield "Images to the central B-scan's layers", layer_seconds
    yield "Images to result", layer_seconds + result_seconds
    stall = max(read_stall, layer_stall, analysis_stall, measure_stall_for(0.3))
    yield "Longest stall while opening and analysing", stall

    window.session.display.update_settings(heat_map=True)
    scan_state.update_grading(calipers=tuple(Caliper(index, 200, 300, 200, 400) for index in range(_BSCAN_COUNT)))
    yield "Step to the next B-scan, with every overlay on", measure_redraw(cursor.go_to_bscan, _BSCAN_COUNT)
    changes: dict[str, Callable[[], object]] = {
        "excluding a B-scan": partial(editor.toggle_excluded, 64),
        "moving the threshold": partial(editor.update_settings, threshold=0.6),
        "moving the fovea": partial(editor.place_fovea, 60, 250),
        "redrawing a boundary": partial(editor.add_edit, BoundaryEdit(60, Boundary.BM, ((200, 500), (300, 500)))),
    }
    for name, change in changes.items():
        yield f"Longest stall on {name}", _measure_stall_after(window, change)
    yield "Give a grade", measure_redraw(lambda step: editor.set_grade(editor.grades[step % 3]), 9)
    yield "Type a letter of the note", measure_redraw(lambda _: window.page.grading_panel.note.insertPlainText("a"))
    window.session.display.update_settings(heat_map=False)
    yield from _measure_print_preview(window)
    window.record_service.write_queue.flush()
    window.open_path(path)
    yield "Open it again, to the result", measure_until(lambda: scan_state.analysis)[0]


def _measure_print_preview(window: MainWindow) -> Timings:
    window.commands["print"].trigger()
    page_seconds, stall = measure_until(lambda: any(dialog.pages for dialog in window.findChildren(PreviewDialog)))
    yield "Print preview, to page one", page_seconds
    yield "Longest stall while the preview is drawn", max(stall, measure_stall_for(0.5))
    for dialog in window.findChildren(PreviewDialog):
        dialog.reject()


def _measure_worklist(window: MainWindow, directory: Path) -> Timings:
    for index in range(_WORKLIST_SIZE):  # the pixels must differ, or the record merges the scans
        image = np.roll(create_cube()[index % _BSCAN_COUNT, ::8, ::8], index // _BSCAN_COUNT, axis=1)
        writers.write_images(directory / str(index), image[None])
    window.opener.worklist_directory_found.emit(directory)
    list_seconds, stall = measure_until(lambda: window.workflow.worklist.scan_count >= _WORKLIST_SIZE)
    yield f"List {_WORKLIST_SIZE:,} scans", list_seconds
    yield "Longest stall while they are listed and analysed", max(stall, measure_stall_for(3))


def _measure_stall_after(window: MainWindow, change: Callable[[], object]) -> float:
    """Return the longest stall in seconds between ``change()`` and the display of its result."""
    scan_state = window.session.scan_state
    previous_analysis = scan_state.analysis
    QTimer.singleShot(0, change)
    _, stall = measure_until(lambda: scan_state.analysis not in (None, previous_analysis))
    return max(stall, measure_stall_for(0.1))
