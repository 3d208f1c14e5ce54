"""One record of the store: the form in which all that is remembered is kept, shared and saved."""

import zlib
from hashlib import sha256
from typing import NamedTuple

from classifier.errors import StoreError, UsageError
from classifier.lessons import rules, sightings
from classifier.lessons.lesson import IDENTITY_BYTES, Lesson

KINDS = ("lesson", "inferred", "sent", "rule", "key")
GIVEN, INFERRED, SENT, RULE, KEY = range(len(KINDS))
LESSONS = f"kind <= {INFERRED}"  # in SQL
_MAX_KEY = 64


def all_earlier(kind: int) -> bytes:
    """As an identity: each of the user's records of that kind that has an earlier stamp."""
    return bytes([kind]) if kind else b""


def rule_identity(pattern: str) -> bytes:
    """A threshold has the pattern ""."""
    return sha256(f"rule {pattern}".encode()).digest()


class Change(NamedTuple):
    stamp: bytes  # nanoseconds, then random bytes: it orders the change, and names it in Redis
    user: str
    identity: bytes
    label: str | None = None  # ham or spam, a rule's action, or the kind's name. None: removed
    excerpt: bytes = b""  # or a rule's pattern, or a key
    kind: int = GIVEN
    said: int = 0  # when it was first made, in nanoseconds. An import and a new stamp keep it
    names: bytes | None = b""  # packed sightings. None: yet to be read from the excerpt

    def lesson(self) -> Lesson:
        label = self.label or ""
        return Lesson(self.user, self.identity, label, self.excerpt, self.kind == INFERRED)

    def dated(self) -> "Change":
        """In format 1 the stamp alone told the time."""
        return self._replace(said=self.said or int.from_bytes(self.stamp[:8]))

    def checksum(self) -> int:
        facts = f"{self.user} {self.label} {self.kind} {self.said}".encode(errors="replace")
        return zlib.crc32(self.excerpt, zlib.crc32(facts + self.identity + (self.names or b"")))

    def check(self, checksum: int | None) -> None:
        """Raises StoreError unless it is whole and can be used. Format 1 has no checksum."""
        if checksum not in (None, self.checksum()):
            raise StoreError("a record is damaged: its checksum is wrong")
        in_range = 0 <= self.kind < len(KINDS) and 0 <= self.said < 2**63
        if not in_range or len(self.names or b"") % sightings.WIDTH:
            raise StoreError("a record is damaged: its parts do not fit")
        if self.label and len(self.identity) != IDENTITY_BYTES:
            raise StoreError("a record needs an identity of 32 bytes")
        if self.label and self.kind in (GIVEN, INFERRED):
            self.lesson().check()
        elif self.label and self.kind == RULE:
            self._check_rule()
        elif len(self.excerpt) > _MAX_KEY:
            raise StoreError("a record is damaged: it is too long")

    def _check_rule(self) -> None:
        try:
            if self.label == rules.THRESHOLD:
                rules.checked_threshold(float(self.excerpt))
            else:
                rules.Rule.of(str(self.label), self.excerpt.decode())
        except (UsageError, ValueError) as error:
            raise StoreError(f"a rule is damaged: {error}") from error
