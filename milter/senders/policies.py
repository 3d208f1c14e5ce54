"""What a domain publishes about its mail: SPF (RFC 7208, by pyspf) and DMARC (RFC 7489)."""

from typing import Any, NamedTuple

import spf

from classifier.features.domains import owner
from milter.senders.origin import Client
from milter.senders.resolver import NoAnswer, Question, Records, Resolver

_MAX_SPF_QUESTIONS = 40  # the RFC allows 10 terms, but each "mx" may ask for 10 addresses
_MAX_SPF_RECORD = 4096


class Policy(NamedTuple):
    strict: bool  # quarantine or reject
    exact_dkim: bool
    exact_spf: bool


async def dmarc_policy(resolver: Resolver, domain: str) -> Policy | None:
    """None if the domain has none. Raises NoAnswer."""
    for asked in dict.fromkeys((domain, owner(domain)[0])):
        records = [_tags(record) for record in await resolver.ask(f"_dmarc.{asked}", "TXT")]
        if not (records := [tags for tags in records if tags.get("v") == "dmarc1"]):
            continue
        if len(records) > 1:
            return None
        [tags] = records
        wish = tags.get("p") if asked == domain else tags.get("sp", tags.get("p"))
        trial = tags.get("pct") == "0" or tags.get("t") == "y"
        strict = wish in ("quarantine", "reject") and not trial
        return Policy(strict, tags.get("adkim") == "s", tags.get("aspf") == "s")
    return None


def _tags(record: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in record.lower().split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs}


async def spf_result(resolver: Resolver, client: Client, sender: str) -> str:
    """pyspf cannot wait, so it runs on the answers at hand, and again with each that it lacked."""
    answers: dict[Question, Records] = {}
    while True:
        try:
            return str(_Evaluation(client, sender, resolver, answers).check()[0])
        except _Lacking as lacking:
            name, kind = lacking.args
        except (ValueError, spf.PermError):  # UnicodeError too
            return "permerror"
        if len(answers) >= _MAX_SPF_QUESTIONS:
            return "permerror"
        try:
            answers[name, kind] = await resolver.ask(name, kind)
        except NoAnswer:
            return "temperror"


class _Lacking(Exception):
    """A name and a record type."""


class _Evaluation(spf.query):  # type: ignore[misc]
    def __init__(
        self, client: Client, sender: str, resolver: Resolver, answers: dict[Question, Records]
    ) -> None:
        super().__init__(client.address, sender, client.helo or "unknown")
        self._resolver, self._answers = resolver, answers

    def dns(self, name: str, qtype: str, cnames: Any = None, ignore_void: bool = False) -> Any:
        """In place of the method through which pyspf asks everything."""
        question = (name.rstrip("."), qtype)
        if (records := self._answers.get(question)) is None:
            if (records := self._resolver.cached(*question)) is None:
                raise _Lacking(*question)
            self._answers[question] = records
        if not records and not ignore_void:
            self.void_lookups += 1
            if self.void_lookups > spf.MAX_VOID_LOOKUPS:
                raise spf.PermError("too many look-ups found nothing")
        if qtype == "TXT":
            return [[text.encode("latin-1")] for text in records if len(text) <= _MAX_SPF_RECORD]
        if qtype == "MX":
            return [(int(rank), host) for rank, _, host in (r.partition(" ") for r in records)]
        return list(records)

    def get_explanation(self, spec: str) -> None:
        """Its text is for a bounce, and we send none."""
