"""CSS variables. Each has one value in a page: the first that it is given."""

import re

_USE = re.compile(
    r"""var\(\s*+(--[\w-]{1,60}+)\s*+(?:,([^()<>]{0,40}+))?\)(?=\s{0,9}+(?:[;}"'!]|/?(?:>|\Z)))"""
)
_DEFINITION = re.compile(r"""(--[\w-]{1,60}+)\s{0,9}+:([^;{}"'<>]{1,40})""")


class Variables:
    def __init__(self, page: str) -> None:
        self._page = page
        self._values: dict[str, str] | None = None

    def applied(self, source: str) -> str:
        """A tag or a style sheet with their values, where they end a declaration."""
        return _USE.sub(self._value, source) if "var(" in source else source

    def _value(self, use: re.Match[str]) -> str:
        if self._values is None:
            self._values = dict(reversed(_DEFINITION.findall(self._page)))
        return self._values.get(use[1]) or use[2] or "inherit"
