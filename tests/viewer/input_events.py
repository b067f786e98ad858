"""Simulated keyboard and mouse input, and waits for its effects."""

from itertools import pairwise

from PySide6.QtCore import QEventLoop, QPoint, QPointF, Qt
from PySide6.QtGui import QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QLineEdit

from ubix_viewer.qt.dialogs.grader import GraderDialog
from ubix_viewer.qt.key_filters import TypingFilter

TIMEOUT_MS = 60_000
LEFT, RIGHT, NO_MODIFIERS = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton, Qt.KeyboardModifier.NoModifier


def press_keys(window, keys):
    """Send shortcuts such as "Ctrl+Z Down 3" to the focused widget, as if the user paused before each."""
    for key in keys.split():
        for typing_filter in window.findChildren(TypingFilter):
            typing_filter.end_burst()
        combination = QKeySequence(key)[0]
        QTest.keyClick(window.focusWidget() or window, combination.key(), combination.keyboardModifiers())


def type_text(window, text):
    """Send ``text`` without pauses. Each character goes to the widget that has the focus at that moment."""
    for character in text:
        modifiers = Qt.KeyboardModifier.ShiftModifier if character.isupper() else NO_MODIFIERS
        QTest.keyClicks(window.focusWidget() or window, character, modifiers)


def click_widget(widget, position=None):
    QTest.mouseClick(widget, LEFT, pos=position or widget.rect().center())


def double_click_widget(widget, position):
    QTest.mouseDClick(widget, LEFT, pos=position)
    QTest.mouseRelease(widget, LEFT, pos=position)  # otherwise QTest keeps the button pressed, even in later tests


def drag_mouse(widget, *points, button=LEFT):
    QTest.mouseMove(widget, points[0])
    QTest.mousePress(widget, button, pos=points[0])
    for start, end in pairwise(points):
        for fraction in (0.3, 0.6, 1):
            QTest.mouseMove(widget, start + (end - start) * fraction)
    QTest.mouseRelease(widget, button, pos=points[-1])


def scroll_wheel(widget, notches, modifiers=NO_MODIFIERS):
    centre, angle_delta = QPointF(widget.rect().center()), QPoint(0, int(120 * notches))
    positions = (centre, widget.mapToGlobal(centre), QPoint(), angle_delta)
    QApplication.sendEvent(
        widget, QWheelEvent(*positions, Qt.MouseButton.NoButton, modifiers, Qt.ScrollPhase.NoScrollPhase, False)
    )


def process_pending_events():
    """Process events until none is left. A layout request resizes widgets, which can queue further requests."""
    QApplication.processEvents(QEventLoop.ProcessEventsFlag.AllEvents, TIMEOUT_MS)


def get_bscan_point(view, column, row):
    process_pending_events()
    return view.get_transform().map(QPointF(column, row)).toPoint()


def get_en_face_point(view, volume, column, bscan):
    return view.get_layout(volume).to_point(bscan, column).toPoint()


def get_plot_point(figure, plot, x, bscan_number):
    return figure.mapFromScene(plot.vb.mapViewToScene(QPointF(x, bscan_number)))


def get_visible_text(parent):
    """Return the text of every visible label, button and line edit under ``parent``."""
    widgets = [widget for kind in (QLabel, QAbstractButton, QLineEdit) for widget in parent.findChildren(kind)]
    return " ".join(widget.text() for widget in widgets if widget.isVisible())


def find_dialog(parent, dialog_type):
    """Return the only visible dialog of ``dialog_type`` under ``parent``."""
    (dialog,) = (dialog for dialog in parent.findChildren(dialog_type) if dialog.isVisible())
    return dialog


def activate_window(qtbot, window):
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow)


def select_grader(qtbot, window, name, blinded=None):
    """Hand over to the grader ``name`` through the dialog."""
    click_widget(window.grader_selector.button)
    dialog = find_dialog(window, GraderDialog)
    dialog.name.setEditText(name)
    if blinded is not None:
        dialog.blinded.setChecked(blinded)
    dialog.ok.click()
    activate_window(qtbot, window)


def wait_for_plots(qtbot, window):
    redraw_timer = window.page.figure_panel.figure.redraw_timer
    qtbot.waitUntil(lambda: not redraw_timer.isActive())
    process_pending_events()


def wait_for_analysis(qtbot, window):
    """Return the visible analysis once it includes the grader's latest changes."""
    scan_state = window.session.scan_state

    def is_current():
        analysis = scan_state.analysis
        return bool(analysis) and analysis.settings == scan_state.grading.settings.restrict_to_model(analysis.model)

    qtbot.waitUntil(is_current, timeout=TIMEOUT_MS)
    wait_for_plots(qtbot, window)
    return scan_state.analysis
