"""DKIM signatures (RFC 6376) and ARC seals (RFC 8617), checked by dkimpy on keys that we fetch.

A signature counts only if it covers what a reader sees: the whole body, and each From, Subject or
Content-Type line. One that is malformed or past a limit fails, and nothing here raises for it.
"""

import asyncio
import base64
import hashlib
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import dkim
from dkim.util import InvalidTagValueList, parse_tag_value

from classifier.mail import head, route
from milter.senders.resolver import NoAnswer, Resolver

MAX_SIGNATURES = 4
MAX_SEALS = 6
_MAX_HEADER = 4096
_MAX_SIGNED_NAMES = 200
_MAX_KEY = 1500  # characters; a key of 4096 bits takes 760
_MAX_EXPONENT = 2**32
_LARGE = 256 * 1024
_BLOCK = 64 * 1024

_SHOWN = (b"from", b"subject", b"to", b"date", b"reply-to", b"content-type")
_ARC = (b"arc-seal", b"arc-message-signature", b"arc-authentication-results")
_FIELD = re.compile(rb"(?m)^([!-9;-~]++[ \t]*+):(.*+(?:\n[ \t].*+)*+)")
_PADDING = re.compile(rb"\s{40}")  # dkimpy's patterns take cubic time on runs of blanks
_SPACES = re.compile(rb"  +")

_quiet = logging.Logger("dkim", logging.CRITICAL)  # its errors quote the sender's text

Tags = dict[bytes, bytes]


class Signed:
    """One message."""

    def __init__(self, raw: bytes, resolver: Resolver, *, whole: bool) -> None:
        self._raw, self._resolver, self._whole = raw, resolver, whole
        start, end = head.fields_span(raw)
        self._body = end + raw.startswith(b"\n", end) + 2 * raw.startswith(b"\r\n", end)
        block = raw[start : min(end, start + _LARGE)].replace(b"\r\n", b"\n")
        self._fields = [
            (name, value.replace(b"\n", b"\r\n") + b"\r\n") for name, value in _FIELD.findall(block)
        ]
        self._too_long = end - start > _LARGE or len(self._fields) > route.MAX_FIELDS
        self._counts = Counter(name.lower().rstrip() for name, _ in self._fields)
        self._digests: dict[bool, bytes] = {}
        self._keys: dict[bytes, bytes | None] = {}

    def signers(self, wanted: Callable[[str], bool]) -> list[tuple[int, str]]:
        """The number and the domain of the first few signatures whose domain is `wanted`."""
        signatures = enumerate(self._values(b"dkim-signature")[: 5 * MAX_SIGNATURES])
        found = [(number, _domain(_tags(value))) for number, value in signatures]
        return [(number, domain) for number, domain in found if wanted(domain)][:MAX_SIGNATURES]

    async def dkim_result(self, number: int) -> str:
        """One of "pass", "fail" and "temperror"."""
        try:
            await self._fetch([self._values(b"dkim-signature")[number]])
        except NoAnswer:
            return "temperror"
        return "pass" if await self._run(_Dkim, lambda it: it.verify(number, self._key)) else "fail"

    async def sealed_results(self, sealer: str) -> bytes | None:
        """What `sealer` found on receipt, if the ARC chain holds and it made the newest seal."""
        values = [value for name in _ARC for value in self._values(name)]
        signatures = self._values(_ARC[0]) + self._values(_ARC[1])
        if len(values) > len(_ARC) * MAX_SEALS or not all(map(_tags, signatures)):
            return None
        await self._fetch(signatures)
        status, sets, _ = await self._run(_Arc, lambda it: it.verify(self._key)) or (None, [], "")
        if status != dkim.CV_Pass or sets[0]["as-domain"].lower() != sealer.encode():
            return None
        return bytes(sets[0]["aar-value"]).partition(b";")[2]  # after its "i="

    def covers(self, tags: Tags, names: list[bytes]) -> bool:
        """Whether the signature is of this very body, and leaves no shown line to be added."""
        signed = Counter(names)
        if not signed[b"from"] or any(0 < signed[name] < self._counts[name] for name in _SHOWN):
            return False
        if self._counts[b"subject"] and not signed[b"subject"]:
            return False
        relaxed = tags.get(b"c", b"").endswith(b"/relaxed")
        if relaxed not in self._digests:
            self._digests[relaxed] = body_hash(self._raw, self._body, relaxed=relaxed)
        # With l=, text may be added after the signed part. Then this hash of it all differs.
        return base64.b64decode(tags[b"bh"]) == self._digests[relaxed]

    def _values(self, wanted: bytes) -> list[bytes]:
        return [value for name, value in self._fields if name.lower() == wanted]

    async def _fetch(self, signatures: Iterable[bytes]) -> None:
        if not self._whole:
            raise NoAnswer("only the start of the message is here")
        names = {b"%b._domainkey.%b." % (t[b"s"], t[b"d"]) for t in map(_tags, signatures) if t}
        asking = [self._resolver.ask(name.decode("latin-1"), "TXT") for name in names]
        answers = [await asking[0]] if len(asking) == 1 else await asyncio.gather(*asking)
        for name, records in zip(names, answers, strict=True):
            keys = [text for text in records if "p=" in text and len(text) <= _MAX_KEY]
            self._keys[name] = keys[0].encode("latin-1") if keys else None

    def _key(self, name: bytes, timeout: float = 0) -> bytes | None:
        return self._keys.get(name)

    async def _run(self, kind: type["_Checking"], check: Callable[[Any], Any]) -> Any:
        def run() -> Any:
            checker = kind(logger=_quiet)  # type: ignore[call-arg]
            checker.headers, checker.message = self._fields, self
            with suppress(Exception):  # dkimpy lets IndexError and the like out, on damaged mail
                return check(checker)
            return None

        if self._too_long:
            return None
        return await asyncio.to_thread(run) if len(self._raw) > _LARGE else run()


class _Checking:
    """Our own demands, before dkimpy checks the headers."""

    headers: list[tuple[bytes, bytes]]
    message: Signed
    pk: Any

    def verify_sig_process(self, tags: Tags, names: list[bytes], *rest: Any) -> bool:
        weak = tags[b"a"] == b"rsa-sha1"  # RFC 8301
        if weak or (isinstance(self.pk, dict) and self.pk["publicExponent"] > _MAX_EXPONENT):
            return False
        if b"bh" in tags and not self.message.covers(tags, names):
            return False
        # Without "bh" it leaves the body alone, on which it is slow and, with blanks, quadratic.
        tags = {name: value for name, value in tags.items() if name != b"bh"}
        every, signed = self.headers, set(names)
        self.headers = [
            field for field in every if field[0].lower() in signed
        ]  # it recasts them all
        try:
            return bool(super().verify_sig_process(tags, names, *rest))  # type: ignore[misc]
        finally:
            self.headers = every


class _Dkim(_Checking, dkim.DKIM):  # type: ignore[misc]
    pass


class _Arc(_Checking, dkim.ARC):  # type: ignore[misc]
    pass


def body_hash(raw: bytes, start: int, *, relaxed: bool) -> bytes:
    """SHA-256 of the canonical body (RFC 6376, 3.4.3 and 3.4.4), in blocks of whole lines."""
    digest, held, empty = hashlib.sha256(), 0, True  # `held` line ends count only if text follows
    while start < len(raw):
        end = raw.find(b"\n", start + _BLOCK) + 1 or len(raw)
        block, start = raw[start:end].replace(b"\r\n", b"\n"), end
        if relaxed and (b" " in block or b"\t" in block):
            block = _SPACES.sub(b" ", block.replace(b"\t", b" ")).replace(b" \n", b"\n")
            block = block.removesuffix(b" ")
        if text := block.rstrip(b"\n"):
            digest.update(b"\r\n" * held)
            digest.update(text.replace(b"\n", b"\r\n"))
            held, empty = 0, False
        held += len(block) - len(text)
    if not (empty and relaxed):
        digest.update(b"\r\n")
    return digest.digest()


def _tags(signature: bytes) -> Tags:
    """None at all if it is malformed or past a limit."""
    if len(signature) > _MAX_HEADER or _PADDING.search(signature):
        return {}
    try:
        tags: Tags = parse_tag_value(signature)
    except InvalidTagValueList:
        return {}
    fits = b"s" in tags and b"d" in tags and tags.get(b"h", b"").count(b":") < _MAX_SIGNED_NAMES
    return tags if fits else {}


def _domain(tags: Tags) -> str:
    return tags.get(b"d", b"").decode(errors="replace").lower().rstrip(".")
