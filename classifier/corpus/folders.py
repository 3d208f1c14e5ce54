"""What a mail folder is for, judged by its name and by what an IMAP server says of it."""

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum
from functools import cache, lru_cache

from classifier.corpus import folder_names


class Role(Enum):
    ORDINARY = "ordinary"  # the inbox, or a name that we do not know
    ARCHIVE = "archive"
    JUNK = "junk"
    TRASH = "trash"  # also where a server keeps expunged mail
    DRAFTS = "drafts"  # also the outbox, templates and notes
    SENT = "sent"
    ALL_MAIL = "all mail"  # a copy of every message, be it wanted or not
    VIEW = "view"  # copies of some, such as Starred
    DOUBTFUL = "doubtful"  # only looks like Junk or Trash, such as "Old spam"

    @property
    def wanted(self) -> bool:
        """Whether people keep mail that they received and want in such a folder."""
        return self in (Role.ORDINARY, Role.ARCHIVE)


# RFC 6154 and 8457, then the names of Gmail's older XLIST. The first that a folder has decides.
_SPECIAL_USE = {
    "\\junk": Role.JUNK,
    "\\trash": Role.TRASH,
    "\\drafts": Role.DRAFTS,
    "\\sent": Role.SENT,
    "\\all": Role.ALL_MAIL,
    "\\archive": Role.ARCHIVE,
    "\\flagged": Role.VIEW,
    "\\important": Role.VIEW,
    "\\spam": Role.JUNK,
    "\\allmail": Role.ALL_MAIL,
    "\\starred": Role.VIEW,
}
_GMAIL = ("gmail", "googlemail")
_SUFFIXES = ("sbd", "mbox", "mbx")  # of Thunderbird's and Apple Mail's files
_UNWANTED = (Role.JUNK, Role.TRASH, Role.DOUBTFUL)
_NOT_SPAM = re.compile(r"(?:learn|train|is)?(?:ham|(?:no[nt]?|kein|pas|geen|не)(?:spam|junk|спам))")
_RUN_TOGETHER = re.compile(
    r"(?:old|my|is|caught|learn|maybe|probable)?(?:spam|junk|trash)"
    r"(?:s|old|bak|backup|copy|box|folder|ordner|filter|trap|mails?)?"
)
_WORD_BREAK = re.compile(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])")
_UNSPACED = "\u0e00"  # from Thai on, scripts join their words
_LONGEST_NAME = 4  # words


def role(
    folder: str,
    junk: Iterable[str] = (),
    trash: Iterable[str] = (),
    attributes: Iterable[str | bytes] = (),
) -> Role:
    """For a path below the mailbox's root, such as ".Junk.Old", "Junk/Old" or "INBOX.Junk".

    A sub-folder has its parent's role. `junk` and `trash` add to the usual names, and outrank
    `attributes`, which are those of IMAP's LIST reply and outrank the usual names.
    """
    for names, configured in (junk, Role.JUNK), (trash, Role.TRASH):
        if any(is_within(folder, name) for name in names):
            return configured
    said = {(a.decode("latin-1") if isinstance(a, bytes) else a).lower() for a in attributes}
    return next((use for name, use in _SPECIAL_USE.items() if name in said), None) or _named(folder)


def is_inbox_name(name: str) -> bool:
    return _key(name) in _inbox_names()


def is_within(folder: str, name: str) -> bool:
    """Whether `folder` is the one called `name`, in any spelling, or lies below it."""
    inner, outer = ([_plain(level).casefold() for level in _levels(n)[0]] for n in (folder, name))
    return bool(outer) and inner[: len(outer)] == outer


@lru_cache(maxsize=4096)
def _named(folder: str) -> Role:
    levels, in_gmail = _levels(folder)
    if not levels:
        return Role.ORDINARY
    keys = [_key(level) for level in levels]
    # A name may have a dot in it.
    found = _roles().get(keys[0]) or _roles().get("".join(keys), Role.ORDINARY)
    if found is Role.JUNK and any(map(_NOT_SPAM.fullmatch, keys)):
        return Role.DOUBTFUL
    if found.wanted and any(map(_looks_unwanted, levels)):
        return Role.DOUBTFUL
    return Role.VIEW if in_gmail and found is Role.ORDINARY else found


def _looks_unwanted(level: str) -> bool:
    whole = _key(level)
    if _NOT_SPAM.fullmatch(whole):
        return False
    words = [_key(word) for word in _WORD_BREAK.split(_plain(level))]
    runs = (
        "".join(words[at : at + length])
        for at in range(len(words))
        for length in range(1, _LONGEST_NAME + 1)
    )
    if any(_roles().get(run) in _UNWANTED or _RUN_TOGETHER.fullmatch(run) for run in runs):
        return True
    return not whole.isascii() and any(
        name >= _UNSPACED and use in _UNWANTED and name in whole for name, use in _roles().items()
    )


@cache
def _roles() -> dict[str, Role]:
    return {
        _key(name): use
        for use in Role
        if use is not Role.ORDINARY
        for name in getattr(folder_names, use.name).split(",")
    }


@cache
def _inbox_names() -> frozenset[str]:
    return frozenset(map(_key, folder_names.INBOX.split(",")))


def _levels(folder: str) -> tuple[list[str], bool]:
    """Without the prefix that a server puts before its folders; and whether that was Gmail's."""
    # IMAP's modified UTF-7 (RFC 3501, 5.1.3).
    folder = re.sub(r"&([A-Za-z0-9+,]{3,})-", _from_utf7, folder).replace("&-", "&")
    levels = [level for level in re.split(r"[./]", folder) if level.strip()]
    levels[1:] = [level for level in levels[1:] if level not in _SUFFIXES]
    for at, level in enumerate(levels):
        if level[0] == "[" and _key(level) in (*_GMAIL, "imap"):
            return levels[at + 1 :], _key(level) in _GMAIL
    return levels[1:] if levels and levels[0].lower() == "inbox" else levels, False


def _from_utf7(match: re.Match[str]) -> str:
    return f"+{match[1].replace(',', '/')}-".encode().decode("utf-7", "replace")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name)


def _key(name: str) -> str:
    """Letters and digits alone, without case or accents."""
    folded = unicodedata.normalize("NFKD", name).casefold().replace("ı", "i")
    return "".join(filter(str.isalnum, folded))
