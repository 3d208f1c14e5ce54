"""Showing text that a sender chose."""


def printable(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal or forge a log line escaped."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
