"""Event filters that stop single-key shortcuts from consuming keys meant for a control or for a note."""

import time

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QAbstractButton, QAbstractScrollArea, QWidget

from ubix_viewer.qt.commands.command import ActionRegistry

_KEY = Qt.Key
_SCROLLING_KEYS = (_KEY.Key_Up, _KEY.Key_Down, _KEY.Key_PageUp, _KEY.Key_PageDown, _KEY.Key_Home, _KEY.Key_End)
_COMMAND_MODIFIERS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier
_MAX_KEY_INTERVAL_SECONDS = 0.8
_PUNCTUATION = frozenset(",.;:/")  # no shortcut uses these
_MIN_PROSE_LETTER_COUNT = 3


class FocusKeyFilter(QObject):
    """Passes Space to a focused button and scrolling keys to a focused scroll area, although they are shortcuts."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window = window
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent) or event.type() != QEvent.Type.ShortcutOverride:
            return False
        focused = self._window.focusWidget()
        clicks_button = isinstance(focused, QAbstractButton) and event.key() == _KEY.Key_Space
        scrolls = isinstance(focused, QAbstractScrollArea) and event.key() in _SCROLLING_KEYS
        event.setAccepted(clicks_button or scrolls)
        return clicks_button or scrolls


class TypingFilter(QObject):
    """Blocks the commands that have ``requires_pause`` while the user types text outside a text field.

    A burst is a sequence of printable keys, each within 0.8 s of the previous one. Create this filter after
    :class:`FocusKeyFilter`, so that it receives events first.

    Attributes
    ----------
    text
        The characters of the current burst, including the key being processed.
    burst_started
        Emitted before the shortcut of a burst's first key runs.
    prose_detected
        Emitted once per burst, when it contains punctuation, or a space and three different letters.
    key_blocked
        Emitted for each blocked shortcut.
    """

    burst_started = Signal()
    prose_detected = Signal()
    key_blocked = Signal()

    def __init__(self, window: QWidget, actions: ActionRegistry) -> None:
        super().__init__(window)
        self._actions = actions
        self._text = ""
        self._last_key_time = 0.0
        window.installEventFilter(self)

    @property
    def text(self) -> str:
        return self._text if time.monotonic() - self._last_key_time <= _MAX_KEY_INTERVAL_SECONDS else ""

    def end_burst(self) -> None:
        self._text = ""

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent) or event.type() != QEvent.Type.ShortcutOverride:
            return False
        character = event.text() if event.text().isprintable() else ""
        is_typed = character or event.key() in (_KEY.Key_Shift, _KEY.Key_Backspace)
        if not is_typed or event.modifiers() & _COMMAND_MODIFIERS:
            self.end_burst()
            return False
        previous_text = self.text
        self._text = previous_text[:-1] if event.key() == _KEY.Key_Backspace else previous_text + character
        self._last_key_time = time.monotonic()
        if not previous_text:
            self.burst_started.emit()
            return False
        if _is_prose(self._text) and not _is_prose(previous_text):
            self.prose_detected.emit()
        if character == " ":  # a space in typed text must not click a focused grade button
            event.ignore()
            return True
        key = character if character.isdigit() else QKeySequence(event.keyCombination()).toString()
        if not (_continues_text(previous_text, character) and self._actions.requires_pause(key)):
            return False
        event.accept()
        self.key_blocked.emit()
        return True


def count_distinct_letters(text: str) -> int:
    return len({character for character in text.lower() if character.isalpha()})


def _is_prose(text: str) -> bool:
    has_words = " " in text and count_distinct_letters(text) >= _MIN_PROSE_LETTER_COUNT
    return has_words or not _PUNCTUATION.isdisjoint(text)


def _continues_text(previous_text: str, character: str) -> bool:
    """Return whether ``character`` is more likely text than a shortcut. "N N", "3 N" and "J J 3" are shortcuts."""
    other_characters = {other for other in previous_text.lower() if not other.isdigit()} - {character.lower()}
    return _is_prose(previous_text) or len(other_characters) >= (2 if character.isdigit() else 1)
