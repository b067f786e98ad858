"""One set of window commands that acts on whichever pane is active."""

from collections.abc import Callable
from dataclasses import replace

from ubix_viewer.qt.commands.command import Command, Commands


def delegate_commands(get_active_commands: Callable[[], Commands]) -> Commands:
    """Return commands that forward to ``get_active_commands()``, which must always return the same names."""

    def create_proxy(name: str, template: Command) -> Command:
        def get_button_text() -> str:
            button_text = get_active_commands()[name].button_text
            return button_text if isinstance(button_text, str) else button_text()

        def is_checked() -> bool:
            get_state = get_active_commands()[name].is_checked
            return bool(get_state and get_state())

        return replace(
            template,
            run=lambda: get_active_commands()[name].run(),
            is_enabled=lambda: get_active_commands()[name].is_enabled(),
            is_checked=template.is_checked and is_checked,
            button_text=get_button_text if callable(template.button_text) else template.button_text,
        )

    return {name: create_proxy(name, command) for name, command in get_active_commands().items()}
