"""What the parts of a message show, and the other texts that a reader may be shown or may open."""

import re
from typing import NamedTuple

from classifier.mail import attachments, markup, pictures, tags, visible
from classifier.mail.entities import unescape
from classifier.mail.mime import ATTACHED, FALLBACK, SHOWN, Part
from classifier.mail.visible import MAX_TEXT, says_more_than

MAX_ATTACHED = 6  # texts
MAX_PAGES = 20  # inline parts of HTML: the text of any more is one rival
LITTLE = 50  # words: a body with no more may be a mere cover for a PDF or a QR code
_FEW = 3  # words
_CAN_PAY = 25  # words beside a part, which could outweigh it
_FOOTER = re.compile(r"\s*+(?:_{9}|-{9}|-- ?\n)")

Leaves = list[tuple[Part, int]]


class Body(NamedTuple):
    text: str
    hidden: str
    links: list[tuple[str, str]]
    images: int
    attached: tuple[str, ...]


def read(leaves: Leaves, worn: list[str], with_attached: bool) -> Body:
    """Adds the disguises of the shown text to `worn`."""
    texts, hidden, rivals, late, images = [], [], [], [], 0
    links: list[list[tuple[str, str]]] = []
    for part, role in leaves:
        if role != SHOWN:
            continue
        if part.media_type != b"text/html":
            texts.append(visible.plain(part, worn))
            continue
        if len(links) == MAX_PAGES:
            late.append(visible.shown(unescape(tags.stripped(part.text())).strip(), []))
            continue
        page = markup.render(part.text(), MAX_TEXT)
        texts.append(visible.shown(page.text, worn))
        hidden.append(visible.shown(page.hidden, []))
        rivals += page.rivals
        links.append(page.links)
        images += page.images
    text, others = visible.shared(texts), []
    if with_attached and (rivals or len(leaves) > 1 or not texts):
        rivals[:0] = [visible.shared(late)] if any(late) else []
        others = [visible.shown(rival, []) for rival in rivals[:MAX_ATTACHED]] + _apart(texts)
        others, more_links = _with_attachments(others, leaves, text)
        links = links if any(links) else more_links
    return Body(text, visible.shared(hidden), _fairly(links), images, tuple(others))


def needs_pictures(leaves: Leaves) -> bool:
    """Whether `read` would wait for the process that reads PDFs and QR codes."""
    return bool(pictures.among(leaves)) and not says_more_than(read(leaves, [], False).text, LITTLE)


def _apart(texts: list[str]) -> list[str]:
    """Some clients show one part alone, so each is also judged without the others."""
    if len(texts) < 2:
        return []
    if len(texts[-1]) < 600 and _FOOTER.match(texts[-1]):  # a mailing list's
        return _apart(texts[:-1]) or texts[:1] * says_more_than(texts[-1], 2 * _CAN_PAY)
    sizes = [len(text.split(None, 100)) for text in texts]
    total = sum(sizes)
    pairs = zip(texts, sizes, strict=True)
    apart = [text for text, size in pairs if total - size > _CAN_PAY and says_more_than(text, _FEW)]
    return apart[-1:] + apart[:-1]  # if they are many, the last and the first are the likeliest


def _with_attachments(
    rivals: list[str], leaves: Leaves, text: str
) -> tuple[list[str], list[list[tuple[str, str]]]]:
    """Each kind has its turn at the room, so that decoys of one kind do not crowd out another."""
    wanted = (ATTACHED,) if says_more_than(text, _FEW) else (ATTACHED, FALLBACK)
    kinds: dict[str, list[str]] = {"rivals": rivals}
    counts: dict[str, int] = {}
    links = []
    for part, role in leaves:
        if role in wanted and (kind := attachments.kind(part)):
            own = kinds.setdefault(kind, [])
            counts[kind] = counts.get(kind, 0) + 1
            if counts[kind] <= attachments.MAX_OF_A_KIND:
                found, targets = attachments.read(part, kind)
                own += filter(str.strip, found)
                links.append(targets)
    if not says_more_than(text, LITTLE):
        for part in pictures.among(leaves):
            printed, targets = attachments.read_picture(part)
            kinds.setdefault("pictures", []).extend(filter(str.strip, printed))
            links.append(targets)
    turns = [(turn, other) for own in kinds.values() for turn, other in enumerate(own)]
    others = list(dict.fromkeys(other for _, other in sorted(turns, key=lambda pair: pair[0])))
    others = [other for other in others if other != text]
    if len(others) > MAX_ATTACHED:
        others[MAX_ATTACHED - 1 :] = [visible.shared(others[MAX_ATTACHED - 1 :])]
    return others, links


def _fairly(links: list[list[tuple[str, str]]]) -> list[tuple[str, str]]:
    """The links of several parts, within the limit for one."""
    if len(links := [own for own in links if own]) == 1:
        return links[0]
    share = markup.MAX_LINKS if sum(map(len, links)) <= markup.MAX_LINKS else 0
    share = share or max(markup.MAX_LINKS // len(links), 1)
    return [link for own in links for link in own[:share]][: markup.MAX_LINKS]
