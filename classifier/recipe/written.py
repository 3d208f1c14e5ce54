"""Expanding the model-written examples, a line each, into messages. See examples/README.md."""

import html
import mimetypes
import re
from collections.abc import Iterator
from email.header import Header
from pathlib import Path

from classifier.errors import DataError
from classifier.features.domains import owner

SUFFIXES = ".tsv", ".txt"
RECIPIENT = "sam@larchmere.net"
_LINK = re.compile(r"\[([^\[\]>]*)(?:>([^\[\]]+))?\]")
_HEADERS = {"to": "To", "reply": "Reply-To", "priority": "X-Priority"}


def messages(path: Path) -> Iterator[tuple[bytes, bool]]:
    """Each message of a file, and whether it is spam."""
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        try:
            if path.suffix == ".tsv":
                label, subject, text = line.split("\t")
                raw = f"Subject: {subject}\n\n{text}".encode()
            else:
                label, *fields = line.replace("{me}", RECIPIENT).split("|")
                raw = _whole(*fields)
            yield raw, {"ham": False, "spam": True}[label]
        except (ValueError, TypeError, KeyError) as error:
            raise DataError(f"{path}, line {number}: {error}", "see examples/README.md") from error


def _whole(sender: str, subject: str, text: str, *extras: str) -> bytes:
    headers = {"From": sender, "To": RECIPIENT, "Date": "Tue, 3 Mar 2026 09:41:07 +0000"}
    parts = [_body(text, owner(sender.rstrip(">").rpartition("@")[2].lower())[0])]
    for name, _, value in (extra.partition("=") for extra in extras):
        if name == "file":
            media_type = mimetypes.MimeTypes().guess_type(value)[0] or "application/octet-stream"
            disposition = f'Content-Disposition: attachment; filename="{value}"'
            parts.append(f"Content-Type: {media_type}\n{disposition}\n\n")
        else:
            headers[_HEADERS[name]] = value
    headers["Subject"] = subject if subject.isascii() else Header(subject, "utf-8").encode()
    head = "".join(f"{name}: {value}\n" for name, value in headers.items())
    if len(parts) == 1:
        return f"{head}{parts[0]}\n".encode()
    body = "".join(f"--next-part\n{part}\n" for part in parts)
    kind = 'Content-Type: multipart/mixed; boundary="next-part"'
    return f"{head}{kind}\n\n{body}--next-part--\n".encode()


def _body(text: str, home: str) -> str:
    if not _LINK.search(text):
        return f"Content-Type: text/plain; charset=utf-8\n\n{text}"
    site = f"www.{home}"

    def anchor(link: re.Match[str]) -> str:
        nonlocal site
        target = link[2] or f"{site}/p/{link.start()}"
        site = "/".join(target.split("/")[: 3 if "://" in target else 1])
        shown = html.escape(link[1]) or '<img src="cid:picture">'
        return f'<a href="{"" if "://" in target else "https://"}{target}">{shown}</a>'

    page = _LINK.sub(anchor, text.replace("<", "&lt;"))
    return f"Content-Type: text/html; charset=utf-8\n\n<p>{page}</p>"
