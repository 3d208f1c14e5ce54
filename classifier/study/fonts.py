"""Finding installed fonts for the characters that matplotlib's own font lacks, such as Chinese."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from matplotlib import font_manager, get_data_path

MAIN = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
BOLD = MAIN.with_name("DejaVuSans-Bold.ttf")


class Choice(NamedTuple):
    extra: list[Path]  # to fall back on, in order
    missing: set[str]  # characters that no font has


def for_text(text: str) -> Choice:
    missing, extra = {c for c in text if c.isprintable() and ord(c) not in _codes(MAIN)}, []
    for path in _installed() if missing else ():
        if found := {character for character in missing if ord(character) in _codes(path)}:
            extra.append(path)
            if not (missing := missing - found):
                break
    return Choice(extra, missing)


def families(text: str) -> list[str]:
    """For matplotlib, which is told of each, since its own list may be older than the font."""
    paths = [MAIN, *for_text(text).extra]
    for path in paths[1:]:
        font_manager.fontManager.addfont(path)
    return [font_manager.get_font(path).family_name for path in paths]


@cache
def _installed() -> list[Path]:
    """Plain sans-serif faces first."""

    def oddness(path: Path) -> tuple[bool, bool, str]:
        name = path.name.lower()
        styled = any(
            word in name for word in ("bold", "italic", "oblique", "light", "thin", "mono")
        )
        return styled, "sans" not in name, name

    paths = map(Path, font_manager.findSystemFonts())
    return sorted((path for path in paths if "color" not in path.name.lower()), key=oddness)


@cache
def _codes(path: Path) -> frozenset[int]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
