"""The name of a file in a Maildir, such as `1700000000.M1P2.host,S=120,U=7:2,FSa`.

Pure, and total: any text parses, and `str(parse(text)) == text`.
"""

import re
from collections.abc import Mapping
from string import ascii_lowercase
from typing import NamedTuple

# mbsync writes ";" or "!" where the file system allows no colon.
_INFO = re.compile(r":|[;!](?=2,[A-Za-z]*\Z)")
_SYNC_FIELDS = ("U=", "FMD5=")  # a UID on a server, good in one folder only
_SIZE_FIELDS = ("S=", "W=")


class Name(NamedTuple):
    unique: str
    fields: tuple[str, ...]
    info: str  # with its separator

    def __str__(self) -> str:
        return ",".join((self.unique, *self.fields)) + self.info

    @property
    def flags(self) -> str:
        return self.info[3:].partition(",")[0] if self.info[1:3] == "2," else ""

    @property
    def read(self) -> bool:
        return "S" in self.flags

    @property
    def deleted(self) -> bool:
        return "T" in self.flags

    @property
    def synced(self) -> bool:
        return any(field.startswith(_SYNC_FIELDS) for field in self.fields)

    @property
    def sizes(self) -> tuple[str, ...]:
        return tuple(field for field in self.fields if field.startswith(_SIZE_FIELDS))

    @property
    def stem(self) -> str:
        """What stays the same while clients flag the file or give it a UID."""
        kept = (field for field in self.fields if not field.startswith(_SYNC_FIELDS))
        return ",".join((self.unique, *kept))

    def with_sizes(self, sizes: tuple[str, ...]) -> "Name":
        others = (field for field in self.fields if not field.startswith(_SIZE_FIELDS))
        return self._replace(fields=(*sizes, *others))

    def with_keywords(self, letters: Mapping[str, str]) -> "Name":
        """Each keyword's letter is replaced as `letters` says, or else dropped."""
        if not self.flags:
            return self
        flags = {letters.get(f, "") if f in ascii_lowercase else f for f in self.flags}
        rest = self.info[3 + len(self.flags) :]
        return self._replace(info=self.info[:3] + "".join(sorted(flags)) + rest)


def parse(text: str) -> Name:
    end = found.start() if (found := _INFO.search(text)) else len(text)
    unique, *fields = text[:end].split(",")
    return Name(unique, tuple(fields), text[end:])


def keyword_letters(source: bytes, target: bytes) -> dict[str, str]:
    """From the letters of one folder's dovecot-keywords file to those of another's."""
    theirs = {keyword: letter for letter, keyword in keywords(target).items()}
    return {letter: theirs[word] for letter, word in keywords(source).items() if word in theirs}


def keywords(listing: bytes) -> dict[str, bytes]:
    """The lower-case keyword for each letter, from a dovecot-keywords file."""
    lines = re.findall(rb"(?m)^(1?\d|2[0-5]) (\S+)", listing)
    return {ascii_lowercase[int(number)]: keyword.lower() for number, keyword in lines}
