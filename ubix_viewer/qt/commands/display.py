"""Commands that change how a scan is displayed."""

from collections.abc import Callable
from functools import partial

from ubix_engine.anatomy.maps import MapKind
from ubix_engine.scan.en_face import Slab
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.qt.commands.command import Command, Commands, get_next_option, restrict_commands
from ubix_viewer.session import ViewerSession

_ZOOM_STEP, _LEVEL_STEP, _WINDOW_STEP = 1.25, 0.05, 0.1


def create_display_commands(session: ViewerSession, zoom_by: Callable[[float], None]) -> Commands:
    """Return the overlay, scale and contrast commands. ``zoom_by`` multiplies the B-scan view's zoom."""
    commands = _create_overlay_commands(session) | _create_image_commands(session, zoom_by)
    return restrict_commands(lambda: session.scan_state.scan, commands)


def _create_overlay_commands(session: ViewerSession) -> Commands:
    scan_state, display, update = session.scan_state, session.display, session.display.update_settings
    analysis_commands = {
        "layers": Command(
            "Layers and lesions",
            "Y",
            lambda: update(layers=not display.layers),
            is_checked=lambda: display.layers,
            button_text="Layers",
        ),
        "heat_map": Command(
            "Heat map",
            "H",
            lambda: update(heat_map=not display.heat_map),
            lambda: scan_state.analysis and scan_state.analysis.scores.evidence.size,
            lambda: display.heat_map,
        ),
        "grid": Command("ETDRS grid", "R", lambda: update(grid=not display.grid), is_checked=lambda: display.grid),
        "map": Command("Next map", "M", lambda: update(map=get_next_option(display.map, list(MapKind)))),
        "slab": Command("Next en face slab", "F", lambda: update(slab=get_next_option(display.slab, list(Slab)))),
    }
    overlays = Command(
        "All overlays", "Space", lambda: update(overlays=not display.overlays), is_checked=lambda: display.overlays
    )
    return restrict_commands(lambda: scan_state.analysis, analysis_commands) | {"overlays": overlays}


def _create_image_commands(session: ViewerSession, zoom_by: Callable[[float], None]) -> Commands:
    scan_state, display, update = session.scan_state, session.display, session.display.update_settings
    create_repeating_command = partial(Command, auto_repeat=True)
    return {
        "true_scale": Command(
            "True 1:1 scale",
            "A",
            lambda: update(true_scale=not display.true_scale),
            lambda: scan_state.volume and scan_metadata.has_bscan_scale(scan_state.volume),
            lambda: display.true_scale,
        ),
        "whole_depth": Command(
            "Full depth",
            "Shift+A",
            lambda: update(whole_depth=not display.whole_depth),
            is_checked=lambda: display.whole_depth,
        ),
        "invert": Command(
            "Invert", "I", lambda: update(inverted=not display.inverted), is_checked=lambda: display.inverted
        ),
        "zoom_in": create_repeating_command("Zoom in", "+ =", partial(zoom_by, _ZOOM_STEP)),
        "zoom_out": create_repeating_command("Zoom out", "-", partial(zoom_by, 1 / _ZOOM_STEP)),
        "brighter": create_repeating_command("Brighter", "B", partial(display.adjust_contrast, -_LEVEL_STEP, 0)),
        "darker": create_repeating_command("Darker", "Shift+B", partial(display.adjust_contrast, _LEVEL_STEP, 0)),
        "more_contrast": create_repeating_command(
            "More contrast", "W", partial(display.adjust_contrast, 0, -_WINDOW_STEP)
        ),
        "less_contrast": create_repeating_command(
            "Less contrast", "Shift+W", partial(display.adjust_contrast, 0, _WINDOW_STEP)
        ),
    }
