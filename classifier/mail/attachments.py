"""The text and the links of an attached page, drawing, invitation, text file, PDF or QR code."""

import re

from classifier.mail import markup, pictures, tags, visible
from classifier.mail.entities import unescape
from classifier.mail.mime import Part

MAX_OF_A_KIND = 20  # in one message

Found = tuple[list[str], list[tuple[str, str]]]

_BY_ENDING = dict.fromkeys(("htm", "html", "shtml", "xhtml", "svg"), "page")
_BY_ENDING |= {"ics": "invitation", "vcs": "invitation", "txt": "text"}
_BY_TYPE = dict.fromkeys((b"text/html", b"application/xhtml+xml", b"image/svg+xml"), "page")
_BY_TYPE |= dict.fromkeys((b"text/calendar", b"application/ics"), "invitation")
_BY_TYPE |= {b"text/plain": "text", b"text/rfc822-headers": ""}
# RFC 5545 3.1: a name, parameters whose quoted values may hold a colon, and the value.
_SAID = re.compile(
    r"\n(?i:summary|description|location|comment|url|x-alt-desc)"
    r'(?:;[^":\n]*+(?:"[^"\n]*+"[^":\n]*+)*+)?:(.*)'
)
_ESCAPED = re.compile(r"\\([nN,;\\])")
_URL = re.compile(r"(?i:https?)://[^\s<>\"]{1,500}")


def kind(part: Part) -> str:
    """Page, invitation or text, or "" for what is not read. Clients go by the file's name."""
    by_type = _BY_TYPE.get(part.media_type, "text" if part.media_type.startswith(b"text/") else "")
    by_name = _BY_ENDING.get(part.ending, "")
    return by_type or by_name if by_name in ("", "text") else by_name


def read(part: Part, its_kind: str) -> Found:
    if its_kind == "text":
        return [visible.plain(part, [])], []
    source = part.text()
    if its_kind == "invitation":
        return [_invitation(source)], []
    page = markup.render(source.replace("<![CDATA[", "").replace("]]>", ""), visible.MAX_TEXT)
    return [visible.shown(text, []) for text in (page.text, *page.rivals)], page.links


def read_picture(part: Part) -> Found:
    """A PDF's first page, and what QR codes say."""
    text, codes = pictures.read(part.content())
    links = [(url[0], "") for code in codes if (url := _URL.search(code))]
    return [visible.shared([visible.shown(said, []) for said in (text, *codes)])], links


def _invitation(source: str) -> str:
    unfolded = source.replace("\n ", "").replace("\n\t", "")
    values = dict.fromkeys(_SAID.findall(unfolded))
    texts = [unescape(tags.stripped(_ESCAPED.sub(_unescaped, value))) for value in values]
    return visible.shared([visible.shown(text, []) for text in texts if text.strip()])


def _unescaped(escape: re.Match[str]) -> str:
    return "\n" if escape[1] in "nN" else escape[1]
