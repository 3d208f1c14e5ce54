"""Lists and forwarders whose word is taken for mail that they broke by passing it on."""

from classifier.mail import route
from classifier.scoring import results
from classifier.scoring.authentication import Checks, findings_in, term, weigh
from milter.settings import Settings


def is_trusted(domain: str, settings: Settings) -> bool:
    names = (name.lower().strip("@.") for name in settings.trusted_forwarders)
    return any(f".{domain}".endswith(f".{name}") for name in names if name)


def newest_results(headers: route.Fields) -> bytes:
    """What the last forwarder of a sound ARC chain says that it found."""
    sets = [v.partition(b";") for name, v in headers if name == b"arc-authentication-results"]
    newest = max(sets, key=lambda parts: parts[0].partition(b"=")[2].strip().zfill(3), default=None)
    return newest[2] if newest else b""


def on_the_word_of_a_forwarder(said: bytes, author: str, *, trusted: bool) -> Checks:
    """`said` is what it found on receipt, under a seal that holds."""
    checks = weigh(findings_in(results.parse(said)[1], author), [])
    if checks.proof == "verified" and not trusted:
        # One rescued message is enough to be learned, and too little to speak for any sender.
        checks = Checks()
    return Checks(checks.proof, (*checks.terms, term("arc=pass")))
