"""Text as the classifier gets it: undisguised, and bounded so that padding pushes nothing out."""

from classifier.mail import mime

MAX_TEXT = 8000  # characters
_PLENTY = 600  # words: so many cannot be mostly padding
_START = 64 * 1024  # bytes of a part that nearly always hold MAX_TEXT characters
_CONTROLS = bytes([*range(9), *range(14, 28), 127])


def shown(text: str, worn: list[str]) -> str:
    """Bounded and undisguised. Adds the disguises to `worn`."""
    if text.isascii():
        return text if len(text) < MAX_TEXT else bounded(text)
    from classifier.mail import disguises  # slow to import, and much mail never needs it

    text, split = disguises.without_invisible(text)
    text, others = disguises.plain_letters(bounded(text))
    worn += ["split-words", *others] if split else others
    return text[:MAX_TEXT]


def plain(part: mime.Part, worn: list[str]) -> str:
    """What a part of plain text shows. A long one is seldom decoded to its end."""
    if part.end - part.start > _START:
        seen: list[str] = []
        text = shown(part._replace(end=part.start + _START).text()[:-100], seen)
        if len(text) == MAX_TEXT:
            worn += seen
            return text
    return shown(part.text(), worn)


def bounded(text: str) -> str:
    """The first MAX_TEXT characters. Blanks do not count where they could be padding."""
    start = text[:MAX_TEXT]
    if len(start) < MAX_TEXT or has_more_words(start, _PLENTY):
        return start
    text = text.encode().translate(None, _CONTROLS).decode()
    return " ".join(text.split(None, MAX_TEXT // 2)[: MAX_TEXT // 2])[:MAX_TEXT]


def shared(texts: list[str]) -> str:
    """Several texts as one, in which each has an equal right to the room."""
    if len(texts := [text for text in texts if text]) == 1:
        return texts[0]
    room = MAX_TEXT + 1
    for done, size in enumerate(sorted(map(len, texts))):
        share = room // (len(texts) - done) - 1
        if size > share:
            return " ".join([text[:share] for text in texts])[:MAX_TEXT]
        room -= size + 1
    return " ".join(texts)


def has_more_words(text: str, count: int) -> bool:
    return len(text.split(None, count)) > count


def says_more_than(text: str, words: int) -> bool:
    """As has_more_words, and fair to scripts that put no spaces between words."""
    if has_more_words(text, words):
        return True
    return not text.isascii() and len(text.encode()) - len(text) > 6 * words
