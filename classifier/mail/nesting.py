"""Which elements are open, where tags are missing or out of order (HTML's tree construction).

It matters because hiding reaches exactly as far as its element does.
"""

from typing import Any

from classifier.mail.cascade import Cascade, State
from classifier.mail.elements import (
    BLOCKS,
    FORMATTING,
    ITEM,
    NO_TABLE,
    TABLE_PARTS,
    P,
)
from classifier.mail.tags import Tag

# An open element: its name, its state, the bits of what it is inside, its tag, and its parent.
Frame = tuple[str, State, int, Any, Any]

_REACH = 40  # open elements that are searched for the one that a tag ends

_TABLE = frozenset(("table",))
_CELLS = frozenset(("td", "th", "caption", "table", "template", "button", "object"))
_LISTS = _CELLS | {"ul", "ol"}
_NOT_INLINE = BLOCKS | TABLE_PARTS | _CELLS
_NOT_PLAIN = _NOT_INLINE | FORMATTING


def root(state: State) -> Frame:
    return "", state, NO_TABLE, None, None


def with_way_made(top: Frame, name: str, cascade: Cascade) -> Frame | None:
    """After what a `name` tag ends without saying so. None if a browser would ignore the tag."""
    if name in TABLE_PARTS:
        if top[2] & NO_TABLE:
            return None
        top = _ended(top, cascade, ("td", "th"), _TABLE)
        return top if name in ("td", "th") else _ended(top, cascade, ("tr",), _TABLE)
    if name == "a":
        return closed(top, name, cascade)
    if name in ("li", "dd", "dt") and top[2] & ITEM:
        top = _ended(top, cascade, ("li", "dd", "dt"), _CELLS, FORMATTING)
    return _ended(top, cascade, ("p",), _CELLS, FORMATTING) if top[2] & P else top


def closed(top: Frame, name: str, cascade: Cascade) -> Frame:
    """After a closing tag that is not the innermost element's."""
    if name in TABLE_PARTS or name == "table":
        return _ended(top, cascade, (name,), _TABLE)
    if name == "form":  # which leaves open all that is inside it
        return top
    if name == "li":
        return _ended(top, cascade, (name,), _LISTS, FORMATTING)
    if name in FORMATTING:
        return _ended(top, cascade, (name,), _CELLS, _NOT_PLAIN)
    return _ended(top, cascade, (name,), _CELLS if name in _NOT_INLINE else _NOT_INLINE, FORMATTING)


def _ended(
    top: Frame,
    cascade: Cascade,
    names: tuple[str, ...],
    barriers: frozenset[str],
    surviving: frozenset[str] = frozenset(),
) -> Frame:
    """Without the innermost such element, if there is one on this side of any barrier."""
    frame = top
    survivors: list[Tag] = []
    for _ in range(_REACH):
        name, _, _, tag, frame = frame
        if name in names:
            for tag in reversed(survivors[:4]):
                _, name, _, _, keeps, sets, style, keys, _ = tag
                state = cascade.child(frame[1], keys, style)
                frame = name, state, frame[2] & keeps | sets, tag, frame
            return frame
        if name in barriers or not name:
            break
        if name in surviving:
            survivors.append(tag)
    return top
