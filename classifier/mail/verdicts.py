"""The headers that filing rules test, which a sender must not supply."""

import re

_NAME = rb"[xX]-(?i:(?:spam|hamwise)(?:-[!-9;-~]*)?)"
NAME = re.compile(_NAME)
FIELD = re.compile(rb"\n" + _NAME + rb"[ \t]*:")
FIELD_END = re.compile(rb"\n(?![ \t])")
# Mail stores read on past a line that is no field, so the head ends only here.
BLANK_LINE = re.compile(rb"\n(?=\r?\n)")


def removed(head: bytes) -> bytes:
    """Each field of `head` follows a line end, so that the first looks like any other."""
    kept, at = bytearray(), 0
    while found := FIELD.search(head, max(at - 1, 0)):
        kept += head[at : found.start() + 1]
        end = FIELD_END.search(head, found.end())
        at = end.end() if end else len(head)
    return bytes(kept) + head[at:]
