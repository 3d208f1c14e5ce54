"""What a lesson or a sent message says of addresses, domains and threads, as keyed hashes.

    for each name: its hash (8) | what happened (6 bits) and the proof of the sender (2 bits)

Each user has a key of their own, so that the hashes of two users cannot be compared.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from classifier.features import domains
from classifier.labels import Proof
from classifier.lessons.addresses import addresses, author
from classifier.mail.message import Message
from classifier.mail.mime import Headers
from classifier.mail.route import sealer_of

WHATS = range(6)
# KEPT is good mail by inference. MIRRORED is a report of mail that names its recipient as sender.
GOOD, REPORTED, KEPT, WRITTEN, OWN, MIRRORED = WHATS
RECALLED = 4  # of one name's sightings that are alike, the latest so many count
PROOFS: tuple[Proof, ...] = ("", "verified", "unproven")
WIDTH = 9
_MAX_RECIPIENTS = 50
_MAX_REFERENCES = 8
_OWN_HOPS = 4
_MESSAGE_ID = re.compile(rb"<[!-;=?-~]{3,250}>")
_FOR = re.compile(rb"\sfor <?([^\s<>;@]++(?:@[^\s<>;]++)?)")
_AUTOMATIC = (b"x-autoreply", b"x-autorespond", b"x-autoresponder", b"x-sieve-redirected-from")
# Besides those that the features know: providers and services that send for anyone.
_SHARED = frozenset(
    "163 att bellsouth bigpond bluewin bol btinternet charter comcast cox duck earthlink email "
    "fastmail free freenet googlegroups groups hanmail hey hushmail inbox interia juno laposte "
    "list lycos mac mailbox mailchimpapp nate netscape o2 onet online optonline orange pm pobox "
    "posteo rambler riseup rocketmail rogers sbcglobal sendgrid seznam sfr shaw sky sohu substack "
    "t-online telenet terra tiscali tuta tutanota ukr uol usa verizon virgilio virginmedia wanadoo "
    "wp xs4all yahoogroups ziggo amazonses shopifyemail zendesk freshdesk excite bk".split()
)


class Sighting(NamedTuple):
    name: str  # "who@example.org", "@example.org", "<message id>", a forwarder or an identity
    what: int
    proof: Proof = ""


class Origin(NamedTuple):
    """All that standing takes from a message, whatever its label."""

    sender: str
    proof: Proof
    is_own: bool = False  # it was delivered to its sender's address
    is_mirrored: bool = False
    sealer: str = ""


def sender_of(headers: Headers) -> str:
    """Whose standing a message shares. A list that writes its own address in From is nobody."""
    address = author(headers)
    posts_to = headers.get(b"list-post")
    return "" if posts_to and f":{address}".encode() in posts_to.lower() else address


@lru_cache(maxsize=4096)
def domain_of(address: str) -> str:
    """As a name, or "" if strangers share it."""
    host = address.rpartition("@")[2]
    domain = domains.owner(host)[0]
    if {"free", "hosted"} & {*domains.kinds(host)} or domain.partition(".")[0] in _SHARED:
        return ""
    return f"@{domain}"


def forwarder(domain: str) -> str:
    return f"sealed by {domain}"


def threads_of(headers: Headers) -> list[str]:
    """The messages that this one answers, the nearest first."""
    if not (cited := headers.get(b"references", b"") + headers.get(b"in-reply-to", b"")):
        return []
    return [found.decode() for found in _MESSAGE_ID.findall(cited)[: -_MAX_REFERENCES - 1 : -1]]


def origin_of(message: Message) -> Origin:
    headers = message.headers
    sender, seal = sender_of(headers), headers.get(b"arc-seal")
    is_own = bool(sender) and sender == _delivered_to(headers)
    is_mirrored = message.proof != "verified" and _is_mirrored(headers, sender)
    return Origin(sender, message.proof, is_own, is_mirrored, sealer_of(seal) if seal else "")


def of_lesson(origin: Origin, label: str, inferred: bool, identity: bytes) -> list[Sighting]:
    """Forged mail says nothing of the sender that it names, and our own verdicts say nothing."""
    sender, proof = origin.sender, origin.proof
    names = [name for name in (sender, domain_of(sender)) if name] if sender else []
    seen = [Sighting(name, OWN) for name in names] if origin.is_own else []
    names = [] if proof == "forged" else names
    if inferred:
        return seen + [Sighting(name, KEPT, proof) for name in names if label == "ham"]
    said = REPORTED if label == "spam" else GOOD
    what = MIRRORED if said == REPORTED and origin.is_mirrored else said
    seen += [Sighting(name, what, proof) for name in names]
    if origin.sealer:  # whatever the proof: forwarding is what breaks it
        seen.append(Sighting(forwarder(origin.sealer), said))
    return [*seen, Sighting(identity.hex(), said)]


def of_sent(headers: Headers) -> list[Sighting]:
    """Nothing for an automatic reply (RFC 3834), which any spammer can draw out."""
    if _is_automatic(headers):
        return []
    own = addresses(headers.get(b"from", b""))[:1]
    listed = (one for field in (b"to", b"cc", b"bcc") for one in addresses(headers.get(field, b"")))
    written = [address for address in dict.fromkeys(listed) if address not in own]
    names = written[:_MAX_RECIPIENTS]
    names += filter(None, dict.fromkeys(map(domain_of, names)))
    names += (found.decode() for found in _MESSAGE_ID.findall(headers.get(b"message-id", b""))[:1])
    own += filter(None, map(domain_of, own[:]))
    return [*(Sighting(name, WRITTEN) for name in names), *(Sighting(name, OWN) for name in own)]


def hashed(key: bytes, name: str) -> bytes:
    return blake2b(name.encode(errors="replace"), digest_size=WIDTH - 1, key=key).digest()


def packed(key: bytes, sightings: Iterable[Sighting]) -> bytes:
    return b"".join([hashed(key, one.name) + code(one).to_bytes() for one in sightings])


def code(sighting: Sighting) -> int:
    return sighting.what << 2 | PROOFS.index(sighting.proof)


def _is_mirrored(headers: Headers, sender: str) -> bool:
    """Newsletters are often sent to their own address too, but they say what they are."""
    to = headers.get(b"to", b"")
    if sender.encode() not in to.lower() or b"list-unsubscribe" in headers:
        return False
    return sender in addresses(to)


def _delivered_to(headers: Headers) -> str:
    """By the top Received lines. Below one that names nobody, a sender may have written them."""
    for line in headers.get(b"received", b"").split(b"\n", _OWN_HOPS)[:_OWN_HOPS]:
        if not (found := _FOR.search(line)):
            break
        if b"@" in found[1] and b"@localhost" not in found[1]:  # as fetchmail writes
            return found[1].decode(errors="replace").lower()
    return ""


def _is_automatic(headers: Headers) -> bool:
    return (
        not headers.get(b"auto-submitted", b"no").lower().startswith(b"no")
        or headers.get(b"precedence", b"").lower().startswith((b"auto", b"bulk", b"junk", b"list"))
        or headers.get(b"content-type", b"").lower().startswith(b"multipart/report")
        or any(name in headers for name in _AUTOMATIC)
    )
