"""The stages that judge a message by who sent it: standing, and then rules."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from classifier.labels import Evidence, Proof
from classifier.lessons import sightings
from classifier.lessons.addresses import author, lookalikes
from classifier.lessons.rules import Rule, Rulebook
from classifier.lessons.sightings import GOOD, REPORTED
from classifier.lessons.users import SITE
from classifier.mail.identity import identity
from classifier.mail.message import Message
from classifier.scoring import standing
from classifier.scoring.authentication import Checks
from classifier.scoring.stages import Mail
from classifier.scoring.standing import NEUTRAL, Past, Standing
from classifier.scoring.verdict import line_of

RULED = 50.0  # log odds: past any threshold
_MAX_AUTHORS = 20


class Known(Protocol):
    """What is known of senders for one user, or for the site."""

    user: str
    rules: Rulebook
    threshold: float | None
    has_written: bool

    def past(self, name: str) -> Past: ...


class Remembered:
    """In memory, for replay."""

    def __init__(self, user: str = SITE) -> None:
        self.user, self.rules = user, Rulebook([])
        self.threshold: float | None = None
        self.has_written = False
        self._pasts: dict[str, list[tuple[int, Proof]]] = {}

    def learn(
        self, message: Message, label: str, inferred: bool = False, identity: bytes = b""
    ) -> None:
        seen = sightings.of_lesson(sightings.origin_of(message), label, inferred, identity)
        for name, what, proof in seen:
            past = self._pasts.setdefault(name, [])
            if past.count((what, proof)) == sightings.RECALLED:
                past.remove((what, proof))
            past.append((what, proof))

    def past(self, name: str) -> Past:
        return self._pasts.get(name, ())


def trusts_forwarder(known: Sequence[Known], domain: str) -> bool:
    return _last_word(known, sightings.forwarder(domain)) == GOOD


def _last_word(known: Sequence[Known], name: str) -> int | None:
    return next((past[-1][0] for one in known if (past := one.past(name))), None)


class ByStanding(NamedTuple):
    known: Sequence[Known]  # the user's before the site's
    threshold: float

    def log_odds(self, below: list[float], mail: Mail) -> list[float]:
        line, after = line_of(self.threshold), []
        rows = zip(mail.raws, mail.messages, mail.checks, below, strict=True)
        for raw, message, checks, before in rows:
            found = self._standing(message, checks)
            moved = found.applied(before, line) if found.push else before
            after.append(before if moved == before or self._was_taught(raw, found) else moved)
        return after

    def evidence(self, below: float, mail: Mail) -> list[Evidence]:
        added = self.log_odds([below], mail)[0] - below
        text = self._standing(mail.messages[0], mail.checks[0]).text
        return [Evidence("sender", text, added)] if added else []

    def _was_taught(self, raw: bytes, found: Standing) -> bool:
        """Whether this very message has a lesson that says otherwise, which comes first."""
        return _last_word(self.known, identity(raw).hex()) == (GOOD if found.push > 0 else REPORTED)

    def _standing(self, message: Message, checks: Checks) -> Standing:
        proof, failed = message.proof, standing.has_failed(checks)
        address = sightings.sender_of(message.headers)
        if proof == "forged" or not (address or author(message.headers)):
            return NEUTRAL
        if proof != "verified" and address == self.known[0].user != SITE:
            return NEUTRAL
        for known in self.known if address else ():
            if (past := known.past(address)) and (
                found := standing.of_address(address, past, proof, failed)
            ):
                return found
        for known in self.known:
            for thread in sightings.threads_of(message.headers) if known.has_written else ():
                if found := standing.of_thread(known.past(thread)):
                    return found
        if proof != "verified" and b"list-id" in message.headers:
            return NEUTRAL  # those who post from one domain are often strangers to each other
        domain = address and sightings.domain_of(address)
        for known in self.known if domain else ():
            if (past := known.past(domain)) and (
                found := standing.of_domain(domain[1:], past, proof, failed)
            ):
                return found
        return NEUTRAL


class ByRules(NamedTuple):
    known: Sequence[Known]  # the user's before the site's

    def log_odds(self, below: list[float], mail: Mail) -> list[float]:
        return [
            (RULED if found[1].action == "block" else -RULED)
            if (found := self._rule(message, checks))
            else log_odds
            for message, checks, log_odds in zip(mail.messages, mail.checks, below, strict=True)
        ]

    def evidence(self, below: float, mail: Mail) -> list[Evidence]:
        if not (found := self._rule(mail.messages[0], mail.checks[0])):
            return []
        whose = "the site's" if found[0].user == SITE else "the user's"
        text = f"{whose} rule: {found[1].action} {found[1].pattern}"
        return [Evidence("rule", text, self.log_odds([below], mail)[0] - below)]

    def _rule(self, message: Message, checks: Checks) -> tuple[Known, Rule] | None:
        """Forged mail is never allowed. Of several authors none is allowed, and any is blocked."""
        address = author(message.headers)
        named = [address] if address else lookalikes(message.headers.get(b"from", b""))
        may_allow = address and message.proof != "forged"
        if may_allow and standing.has_failed(checks):  # its past may show that it is forged
            may_allow = not any(standing.always_signed(one.past(address)) for one in self.known)
        for known in self.known:
            for one in named[:_MAX_AUTHORS] or [""]:
                for rule in known.rules.matching(one):
                    if may_allow or rule.action == "block":
                        return known, rule
        return None
