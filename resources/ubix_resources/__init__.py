"""The files that ship with UBIX Viewer."""

from pathlib import Path

DIRECTORY = Path(__file__).parent
BUNDLE = DIRECTORY / "bundle"
ICON = DIRECTORY / "icon.svg"
STYLE = DIRECTORY / "style.qss"
FONTS = DIRECTORY / "fonts"
# The wheel holds a copy of the manual's page; a checkout has the page itself.
MODEL_CARD = (DIRECTORY if (DIRECTORY / "model-card.md").exists() else DIRECTORY.parents[1] / "docs") / "model-card.md"
