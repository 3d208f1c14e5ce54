"""The one call that finds out who sent a message, for every door and command.

With `dns` unset nothing is asked, and the libraries that could ask are not even imported.
"""

from collections.abc import Callable, Sequence

from classifier.labels import Proof
from classifier.mail import route, verdicts
from classifier.scoring import results
from classifier.scoring.authentication import Checks, author_domain, recorded, term
from classifier.scoring.scorer import Scorer
from milter.senders import forwarders
from milter.senders.origin import NO_ENVELOPE, Envelope
from milter.settings import Settings

_AT_ONCE = 16  # messages of a batch whose look-ups run together


class Senders:
    """Threads may share it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._verifier = None
        if settings.dns:
            from milter.senders.verifier import Verifier

            self._verifier = Verifier(settings)

    def checks(
        self,
        raws: Sequence[bytes],
        user: str = "",
        scorer: Scorer | None = None,
        authserv_id: str | None = None,
        envelope: Envelope = NO_ENVELOPE,
    ) -> Sequence[Checks]:
        """The `looked_up` of `Scorer.score`. It may wait, so not for use on an event loop.

        The `scorer` knows the forwarders that the user has taught.
        """
        if not (self._verifier or authserv_id or self._settings.authserv_id):
            return ()
        if not self._verifier:
            return [self.recorded(raw, envelope, user, scorer, authserv_id) for raw in raws]
        import asyncio

        async def in_turn(raw: bytes, turn: asyncio.Semaphore) -> Checks:
            async with turn:
                return await self.look_up(raw, envelope, user, scorer, authserv_id)

        async def together() -> list[Checks]:
            turn = asyncio.Semaphore(_AT_ONCE)
            return await asyncio.gather(*(in_turn(raw, turn) for raw in raws))

        return asyncio.run(together())

    async def look_up(
        self,
        raw: bytes,
        envelope: Envelope,
        user: str,
        scorer: Scorer | None,
        authserv_id: str | None = None,
    ) -> Checks:
        if not self._verifier:
            return self.recorded(raw, envelope, user, scorer, authserv_id)
        signed = verdicts.untagged(raw, self._settings.subject_tag)
        found, client_known = await self._verifier.check(signed, envelope, _learned(user, scorer))
        if found.proof == "verified" or (found.proof and client_known):
            return found
        # The server that saw the connection may know more.
        theirs = self.recorded(raw, envelope, user, scorer, authserv_id)
        return with_proof_of(theirs, found) if theirs.proof else found

    def recorded(
        self,
        raw: bytes,
        envelope: Envelope = NO_ENVELOPE,
        user: str = "",
        scorer: Scorer | None = None,
        authserv_id: str | None = None,
    ) -> Checks:
        """By the site's Authentication-Results alone."""
        server = self._settings.authserv_id if authserv_id is None else authserv_id
        if not (server and envelope.trusted):
            return Checks()
        checks = recorded(raw, server, stamped=envelope.stamped)
        if checks.proof not in ("forged", "unproven"):
            return checks
        headers = route.fields(raw)
        if not ((sealer := route.sealer(headers)) and (author := author_domain(raw))):
            return checks
        trusted = forwarders.is_trusted(sealer, self._settings)
        said = results.of_site(headers, server, stamped=envelope.stamped)
        holds = any(result[:2] == ("arc", "pass") for result in said)
        if not (holds and (trusted or _learned(user, scorer)(sealer))):
            return checks
        word = forwarders.newest_results(headers)
        return forwarders.on_the_word_of_a_forwarder(word, author, trusted=trusted)

    def proof_of(self, raw: bytes, user: str = "") -> Proof:
        """For a lesson. It asks no DNS, whose answers may have changed since the mail came."""
        return self.recorded(raw).proof


def with_proof_of(better: Checks, found: Checks) -> Checks:
    """The `better` account of the sender, with the listings that were `found`."""
    listings = (one for one in found.terms if one.group == "blocklist")
    return Checks(better.proof, (*better.terms, *listings))


def as_sealed(proof: Proof, found: Checks) -> Checks:
    """An earlier door saw the connection and the unchanged message, so its proof stands."""
    if not proof or proof == found.proof:
        return found
    terms = {"verified": (term("dmarc=pass"),), "forged": (term("dmarc=fail"),)}.get(proof, ())
    return with_proof_of(Checks(proof, terms), found)


def _learned(user: str, scorer: Scorer | None) -> Callable[[str], bool]:
    return lambda domain: bool(scorer and scorer.knows_forwarder(user, domain))
