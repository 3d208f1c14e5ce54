"""All the look-ups for one message, side by side and within two seconds.

A check that fails or is late gives no evidence. Only checks of the From domain decide the proof,
so a forger cannot cast doubt on it with a slow domain of his own.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from classifier.labels import Evidence
from classifier.mail import route
from classifier.scoring.authentication import (
    Checks,
    Findings,
    aligned,
    author_domain,
    disguised,
    term,
    weigh,
)
from milter.senders import blocklists, origin, policies
from milter.senders.forwarders import is_trusted, on_the_word_of_a_forwarder
from milter.senders.origin import Client, Envelope
from milter.senders.resolver import SECONDS, NoAnswer, Resolver
from milter.senders.signatures import Signed
from milter.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")


class Verifier:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._resolver = Resolver(settings.dns)

    async def check(
        self, raw: bytes, envelope: Envelope, is_learned: Callable[[str], bool]
    ) -> tuple[Checks, bool]:
        """And whether the client was known. `is_learned` tells a forwarder by its domain."""
        inquiry = _Inquiry(raw, envelope, self._settings, self._resolver)
        try:
            return await inquiry.checks(is_learned), inquiry.client is not None
        finally:
            for task in inquiry.tasks:
                task.cancel()


class _Inquiry:
    def __init__(
        self, raw: bytes, envelope: Envelope, settings: Settings, resolver: Resolver
    ) -> None:
        self._raw, self._envelope = raw, envelope
        self._settings, self._resolver = settings, resolver
        self._headers = route.fields(raw)
        author = author_domain(raw)
        self._author, self._is_disguised = author or "", author is None
        self._sender = origin.return_address(raw, self._headers, envelope)
        self._signed = Signed(raw, resolver, whole=envelope.whole)
        self._deadline = asyncio.get_running_loop().time() + SECONDS
        self.client = origin.client_of(self._headers, envelope, settings)
        self.tasks: list[asyncio.Task[Any]] = []

    async def checks(self, is_learned: Callable[[str], bool]) -> Checks:
        listings = self._start_blocklists()
        found, passed_for = await self._findings()
        checks = disguised() if self._is_disguised else weigh(found, self._headers)
        if checks.proof in ("forged", "unproven"):
            checks = await self._excused(passed_for, is_learned) or checks
        # However many links a zone lists, it has one voice.
        listed = [[await self._result(task, None) for task in zone] for zone in listings]
        terms = [next(filter(None, zone)) for zone in listed if any(zone)]
        return Checks(checks.proof, (*checks.terms, *terms))

    async def _findings(self) -> tuple[Findings, str]:
        """And the domain for which SPF has passed, if any."""
        author, client = self._author, self.client
        signers = self._signed.signers(lambda domain: aligned(domain, author))
        signing = [self._start(self._signed.dkim_result(number)) for number, _ in signers]
        asking = self._start(policies.dmarc_policy(self._resolver, author)) if author else None
        spf = domain = ""
        if client and (sender := self._spf_identity(client)):
            domain = sender.rpartition("@")[2].lower().rstrip(".")
            evaluating = self._start(policies.spf_result(self._resolver, client, sender))
            spf = await self._result(evaluating, "temperror")
        signatures = [await self._result(task, "temperror") for task in signing]
        policy = await self._result(asking, False) if asking else None

        exact_dkim, exact_spf = (policy.exact_dkim, policy.exact_spf) if policy else (False, False)
        own = [
            outcome
            for outcome, (_, signer) in zip(signatures, signers, strict=True)
            if aligned(signer, author, strictly=exact_dkim)
        ]
        own_spf = spf if aligned(domain, author, strictly=exact_spf) else ""
        vouched = "pass" in (*own, own_spf)
        dkim = next((word for word in ("pass", "fail") if word in own), "none")
        complete = client is not None and self._sender is not None
        dmarc = ""
        if policy and (vouched or complete or policy.strict):
            dmarc = "pass" if vouched else "fail" if complete else "unsigned"
        # A pass for a return address of the sender's own choice earns nothing.
        counted = own_spf if spf == "pass" else spf if complete else ""
        disowned = bool(policy and policy.strict) or (complete and own_spf == "fail")
        doubtful = policy is False or "temperror" in (*own, own_spf)
        found = Findings(dkim, counted, dmarc, vouched, disowned, doubtful)
        return found, domain if spf == "pass" else ""

    def _spf_identity(self, client: Client) -> str:
        if self._sender is None:  # a host that the From domain allows could have given this one
            return self._author and f"postmaster@{self._author}"
        if "@" in self._sender:
            return self._sender
        return f"postmaster@{client.helo}" if "." in client.helo else ""

    async def _excused(self, passed_for: str, is_learned: Callable[[str], bool]) -> Checks | None:
        """Other checks, if it failed only for the way that it came."""
        headers, settings = self._headers, self._settings
        if not self._author:
            return None
        if not self.client and origin.is_homemade(self._author, headers, self._envelope, settings):
            return Checks()  # the site's own programs do not sign
        sealer = route.sealer(headers)
        trusted = is_trusted(sealer, settings)
        if trusted or (sealer and is_learned(sealer)):
            said = await self._result(self._start(self._signed.sealed_results(sealer)), False)
            if said is False:
                return Checks()
            if said:
                return on_the_word_of_a_forwarder(said, self._author, trusted=trusted)
        return Checks("", (term("arc=pass"),)) if is_trusted(passed_for, settings) else None

    def _start_blocklists(self) -> list[list[asyncio.Task[Evidence | None]]]:
        zones = self._settings.blocklists
        subjects = {"clients": [self.client.address] if self.client else []}
        if any(zone.lists == "domains" for zone in zones):
            subjects["domains"] = blocklists.linked_domains(self._raw)
        return [
            [self._start(blocklists.listing(self._resolver, zone, s)) for s in subjects[zone.lists]]
            for zone in zones
        ]

    def _start(self, check: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self.tasks.append(task := asyncio.create_task(check))
        return task

    async def _result(self, task: asyncio.Task[T], otherwise: Any) -> T | Any:
        try:
            if task.done():
                return task.result()
            async with asyncio.timeout_at(self._deadline):
                return await task
        except (TimeoutError, NoAnswer) as error:
            log.debug("a check of the sender gave no evidence: %r", error)
        except Exception:
            log.exception("a check of the sender failed")
        return otherwise
