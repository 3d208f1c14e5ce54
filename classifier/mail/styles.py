"""The CSS declarations that bear on whether text is seen, and what an element inherits.

A value that cannot be worked out counts as hiding: hidden text is still judged, apart.
"""

import re
from collections.abc import Callable, Hashable
from typing import Any

from classifier.mail import colours
from classifier.mail.colours import Colour
from classifier.mail.memo import Memo

# Declarations, of which later ones win. An element's begin with its defaults, which any rule
# overrides, and then RULES. Most are only ever looked up, so they stay text until they are needed.
Style = str
RULES = "|;"
PARTLY = "partly"  # on a desktop's screen, but easily missed there, or hidden by other clients
TOO_SMALL = "too small"

_TINY = 4  # pixels of font size, or of a box that clips its content
_SMALL = 7  # pixels of font size that few would read
_LOW = 100  # pixels of height, below which a box that clips may show only its first lines
_LOST, _FAINT = 24, 48  # contrast: #eee on white is lost, and #ddd is faint
_FAR = 400  # pixels to the left or up; five times as many the other way
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 38, "mm": 3.8, "q": 1}
_PIXELS |= {"em": 16, "rem": 16, "ex": 8, "ch": 8, "%": 6, "vw": 8, "vh": 8, "vmin": 8, "vmax": 8}
_OF_PARENT = {"em": 1, "%": 0.01, "ex": 0.5, "ch": 0.5}
_LENGTH = re.compile(r"([+-]?(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?)([a-z%]*+)")
_FONT_SIZE = re.compile(r"(?<![^ ])(?:[\d.]++(?:p[xt]|r?em|%)|0)(?=[ /])")
_PAINT = re.compile(r"url\([^)]*+|(#\w++|(?:rgb|hsl)a?\([^)]*+|[a-z]++)")
_FUNCTION = re.compile(r"(?<![a-z])([a-z]++)(?:3d)?\(([^()]*+)")
_COMMENT = re.compile(r"/\*[^*]*+(?:\*(?!/)[^*]*+)*+(?:\*/)?")
_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,6}) ?|([g-z]))")
_DISPLAYS = ("block", "inline", "table", "flex", "grid", "list-item", "contents", "flow", "initial")
_KEYWORDS = ("inherit", "unset", "currentcolor")


# How an element's own text appears. First the cause, None if it is seen: text that is hidden in one
# way shares a cause. Then the cause again, if nothing inside can undo it. Then whether it is
# visible, whether only PARTLY, and its size, ink, ground and opacity.
Look = tuple[Hashable, Hashable, bool, bool, float, Colour, Colour, float]
BARE: Look = None, None, True, False, 16, colours.BLACK, colours.WHITE, 1


def cleaned(css: str) -> str:
    """In lower case, without comments, and with escaped letters spelled out."""
    css = _COMMENT.sub(" ", css.lower()) if "*" in css else css.lower()
    return _ESCAPE.sub(_unescaped, css) if "\\" in css else css


def telling(declarations: str) -> Style:
    """`declarations` are cleaned."""
    if "overflow" in declarations:  # then any height may matter
        return declarations
    return ";".join(_TELLING.findall(";" + declarations))


def resolved(style: Style) -> dict[str, Any]:
    """Each property's value."""
    own = dict(filter(None, map(_DECLARED.__getitem__, style.split(";"))))
    if "!" in style:
        own |= {name[1:]: value for name, value in own.items() if name[0] == "!"}
    return own


def inherit(parent: Look, element: str, style: Style) -> Look:
    _, gone, visible, partly, size, ink, ground, opacity = parent
    if gone or not (own := resolved(style)):
        return parent
    if not _REMOVING.isdisjoint(own) and _is_removed(own):
        gone = element, style[: style.find(RULES) + 1], frozenset(own.items())
        return gone, gone, *BARE[2:]
    if "font-size" in own:
        pixels, times = own["font-size"]
        size = pixels + times * size
    if paint := own.get("background"):
        ground = colours.over(paint, ground)
    ink = own.get("-webkit-text-fill-color") or own.get("color") or ink
    if not _RARE.isdisjoint(own):
        visible = own.get("visibility", visible)
        partly = own.get("mso-hide") or (own.get("low") and own.get("overflow")) or partly
        opacity *= own.get("opacity", 1)
    contrast = colours.contrast(ink, ground) * opacity
    cause: Hashable = PARTLY if partly or size <= _SMALL or contrast <= _FAINT else None
    if not visible:
        cause = "invisible"
    elif size <= _TINY:
        cause = TOO_SMALL
    elif contrast <= _LOST:
        cause = ink, ground
    return cause, None, visible, partly, size, ink, ground, opacity


def _hides(style: Style) -> bool:
    """Whether it hides text whatever the colours around."""
    _, gone, visible, _, size, ink, _, _ = inherit(BARE, "div", style)
    return bool(gone or not visible or size <= _TINY or not ink[3])


def _is_removed(own: dict[str, Any]) -> bool:
    return (
        any(map(own.get, _ALONE))
        or (own.get("overflow", False) and any(map(own.get, _CLIPPED)))
        or (own.get("position", False) and any(map(own.get, _SIDES)))
    )


def _declared(declaration: str) -> tuple[str, Any] | None:
    name, _, text = declaration.partition(":")
    if not (read := _READERS.get(name := name.strip())):
        return None
    text, important, _ = text.partition("!")
    if name in ("height", "max-height") and _TINY < (_pixels(text.strip()) or 0) < _LOW:
        return "low", True
    if (value := read(" ".join(text.split())[:300])) is None:
        return None
    return important + _SAME.get(name, name), value


def _unescaped(escape: re.Match[str]) -> str:
    return escape[2] or chr(min(int(escape[1], 16), 0xFFFF)).lower()


def _pixels(text: str) -> float | None:
    if "(" in text:  # calc() and its like: the first term will have to do
        text = found[0] if (found := _LENGTH.search(text)) else ""
    found = _LENGTH.fullmatch(text)
    return float(found[1]) * _PIXELS[found[2]] if found and found[2] in _PIXELS else None


def _is_small(text: str) -> bool:
    return (pixels := _pixels(text)) is not None and 0 <= pixels <= _TINY


def _is_flat(text: str) -> bool:
    """A line height with no unit is a multiple of the font size."""
    return text == "0" or (text[-1:].isalpha() and _is_small(text))


def _is_far(text: str) -> bool:
    return any(not -_FAR < (_pixels(term) or 0) < 5 * _FAR for term in text.split())


def _display(text: str) -> bool | None:
    return True if text == "none" else False if text.startswith(_DISPLAYS) else None


def _font_size(text: str) -> tuple[float, float] | None:
    """So many pixels, and so many times the parent's size."""
    if (found := _LENGTH.fullmatch(text)) and found[2] in _OF_PARENT:
        return None if text[0] == "-" else (0, min(float(found[1]), 1000) * _OF_PARENT[found[2]])
    if (pixels := _pixels(text)) is not None:
        # All readable sizes of ordinary text are one, so that few looks need working out.
        return None if pixels < 0 else (16 if pixels >= 10 else pixels, 0)
    if text in ("smaller", "larger", *_KEYWORDS):
        return 0, 0.83 if text == "smaller" else 1
    return (16, 0) if text.endswith(("small", "medium", "large", "initial")) else None


def _font(text: str) -> tuple[float, float] | None:
    return _font_size(found[0]) if (found := _FONT_SIZE.search(text)) else None


def _ink(text: str) -> Colour | tuple[()] | None:
    if text in _KEYWORDS:
        return ()
    return colours.BLACK if text in ("initial", "windowtext") else colours.parse(text)


def _ground(text: str) -> Colour | tuple[()] | None:
    """Pictures are not fetched, so only colours count. Of a gradient, the first."""
    if text in _KEYWORDS or text in ("none", "initial"):
        return ()
    return next(filter(None, map(colours.parse, _PAINT.findall(text))), None)


def _opacity(text: str) -> float | None:
    if not (found := _LENGTH.search(text)):
        return None
    return min(max(float(found[1]) / (100 if found[2] == "%" else 1), 0), 1)


def _is_shrunk(text: str) -> bool:
    return any(
        abs(_opacity(term.lstrip("-")) or 0) < 0.25 for term in text.split()[:2] if term[-1] != "e"
    )


def _is_transformed_away(text: str) -> bool:
    for function, arguments in _FUNCTION.findall(text):
        arguments = arguments.replace(",", " ")
        if function.startswith(("scale", "opacity")) and _is_shrunk(arguments):
            return True
        if function.startswith("translate") and _is_far(arguments):
            return True
        if function in ("rotatex", "rotatey") and arguments.lstrip("-") in ("90deg", "270deg"):
            return True
        if function == "matrix" and _is_shrunk(" ".join(arguments.split()[::3])):
            return True
    return False


_SIDES = "left", "top", "right", "bottom", "inset"
_CLIPPED = "height", "width", "line-height"
_SHIFTS = "margin", "margin-left", "margin-top", "text-indent", "translate"
_HIDING: dict[str, Callable[[str], Any]] = {
    "display": _display,
    "content-visibility": lambda text: text == "hidden",
    "max-height": _is_small,
    "max-width": _is_small,
    "clip": lambda text: text.startswith("rect"),
    "clip-path": lambda text: "(" in text,
    "transform": _is_transformed_away,
    "filter": _is_transformed_away,
    "scale": _is_shrunk,
    "zoom": lambda text: text[:1] in "0." and text != "0" and _is_shrunk(text),
    "letter-spacing": lambda text: (_pixels(text) or 0) < -_TINY,
    # Nearly every element has a margin, and an ordinary one is not worth carrying.
    **dict.fromkeys(_SHIFTS, lambda text: _is_far(text) or None),
}
_ALONE = tuple(_HIDING)
_REMOVING = frozenset((*_ALONE, "overflow", "position"))
_RARE = frozenset(("visibility", "mso-hide", "low", "opacity"))
_SAME = {"font": "font-size", "background-color": "background", "background-image": "background"}
_SAME |= {"overflow-x": "overflow", "overflow-y": "overflow"}
_READERS: dict[str, Callable[[str], Any]] = {
    **_HIDING,
    **dict.fromkeys(_SIDES, lambda text: _is_far(text) or None),
    **dict.fromkeys(("height", "width"), lambda text: _is_small(text) or None),
    "line-height": lambda text: _is_flat(text) or None,
    **dict.fromkeys(("overflow", "overflow-x", "overflow-y"), lambda text: text != "visible"),
    "position": lambda text: text != "static",
    "visibility": {"visible": True, "hidden": False, "collapse": False}.get,
    "mso-hide": lambda text: text == "all",
    "opacity": _opacity,
    "font-size": _font_size,
    "font": _font,
    **dict.fromkeys(("color", "-webkit-text-fill-color"), _ink),
    **dict.fromkeys(("background", "background-color", "background-image"), _ground),
}
# Most declarations say nothing of interest. Without them, styles are alike and so are known.
_TELLING = re.compile(
    r";\s*+(?!pa|bor|text-[adt]|font-[fw]|ve|mso-[^h]|(?:line-height|height|width): ?[1-9]\d"
    r"|margin[a-z-]*+:(?:[ a-z]|\d\d?+(?=px| |;))*+(?![^;]))"
    rf"((?:{'|'.join(sorted(_READERS, reverse=True))})\s*+:[^;]*+)"
)
_DECLARED = Memo(_declared, most=4096, longest=200)
HIDES = Memo(_hides, most=1024, longest=200)
