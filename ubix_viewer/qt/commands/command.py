"""The command type, and the registry that creates a ``QAction`` for each command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget


@dataclass(frozen=True)
class Command:
    """An operation that the user can trigger.

    Attributes
    ----------
    keys
        Zero or more shortcuts, separated by spaces.
    is_checked
        If given, the action is checkable.
    button_text
        The label of its button, or a function that returns it. The default is ``text``.
    auto_repeat
        Whether it repeats while its key is held.
    requires_pause
        Whether :class:`TypingFilter` blocks its key while text is being typed.
    """

    text: str
    keys: str
    run: Callable[[], object]
    is_enabled: Callable[[], object] = lambda: True
    is_checked: Callable[[], bool] | None = None
    button_text: str | Callable[[], str] = ""
    auto_repeat: bool = False
    requires_pause: bool = False


type Commands = dict[str, Command]


class ActionRegistry(QObject):
    """A window's actions by command name. Call :meth:`update_actions` when the state that they read changes."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window = window
        self.commands: Commands = {}
        self._actions: dict[str, QAction] = {}

    def __getitem__(self, name: str) -> QAction:
        return self._actions[name]

    def __contains__(self, name: str) -> bool:
        return name in self._actions

    def add_commands(self, commands: Mapping[str, Command], menu: QMenu | None = None) -> None:
        """Create an action for each of ``commands``. In ``menu``, they form a group after a separator."""
        if menu and not menu.isEmpty():
            menu.addSeparator()
        for name, command in commands.items():
            action = QAction(command.text, self._window, checkable=command.is_checked is not None)
            keys = command.keys.split()
            action.setShortcuts([QKeySequence(key) for key in keys])

            action.setAutoRepeat(command.auto_repeat)
            action.setToolTip(f"{command.text} ({keys[0]})" if keys else command.text)
            action.triggered.connect(lambda _=False, command=command: self._run_command(command))
            self._window.addAction(action)
            if menu:
                menu.addAction(action)
            self.commands[name], self._actions[name] = command, action
            self._update_action(name)

    def requires_pause(self, key: str) -> bool:
        """Return whether ``key``, such as "Shift+X", triggers a command that typed text must not trigger."""
        return any(command.requires_pause and key in command.keys.split() for command in self.commands.values())

    def update_actions(self) -> None:
        """Re-evaluate every action's enabled state, checked state and button text."""
        for name in self.commands:
            self._update_action(name)

    def _update_action(self, name: str) -> None:
        command, action = self.commands[name], self._actions[name]
        action.setEnabled(bool(command.is_enabled()))
        if command.is_checked:
            action.setChecked(command.is_checked())
        button_text = command.button_text
        action.setIconText((button_text or command.text) if isinstance(button_text, str) else button_text())

    def _run_command(self, command: Command) -> None:
        if command.is_enabled():
            command.run()
        self.update_actions()


def restrict_commands(condition: Callable[[], object], commands: Mapping[str, Command]) -> Commands:
    """Return copies of ``commands`` that are enabled only while ``condition()`` is true."""

    def restrict_command(command: Command) -> Command:
        return replace(command, is_enabled=lambda: condition() and command.is_enabled())

    return {name: restrict_command(command) for name, command in commands.items()}


def get_next_option[T](current: T, options: Sequence[T]) -> T:
    """Return the element of ``options`` after ``current``, wrapping around at the end."""
    return options[(options.index(current) + 1) % len(options)]
