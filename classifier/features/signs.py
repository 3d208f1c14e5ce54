"""Facts about how a message is built, which mean the same in every mailbox and language.

A header that is missing gives no sign, since saved and rebuilt mail often lacks them.
"""

import binascii
import re
from functools import lru_cache
from typing import NamedTuple

from classifier.features.domains import BRANDS, kinds, owner
from classifier.mail.message import Message
from classifier.mail.mime import Headers

_ADDRESS = re.compile(r"@((?:[\w-]+\.)+[a-z][\w-]+)")
_LINK = re.compile(r"://(?:[^\s/@?#]{0,100}+@)?([\w.-]{1,200})")
_NAMED_DOMAIN = re.compile(r"\b(?:[a-z0-9-]{2,60}\.){1,5}(?:com|org|net|gov|edu|[a-z]{2})(?![\w.])")
_SIGNER = re.compile(rb"\bd=([\w.-]{1,200})")
_WORD = re.compile(r"[a-z]{3,}")
_ROLE = re.compile("reply|news|notif|alert|order|receipt|billing|hello|team")
_POSTMASTER = re.compile("(?i)mailer-daemon|postmaster")
_RESERVED = re.compile(r"(?:^|\.)example(?:\.(?:com|net|org))?$")  # a blanked address (RFC 2606)
_MISSPELT = re.compile(r"[a-z][I0][a-z]|\b0[a-z]{3}")  # "WaImart"
_RANDOM_NAME = re.compile(r"[b-df-hj-np-tv-xz]{6}|[a-z]\d+[a-z]+\d|\d{5}")
_STRAY_PATH = re.compile(
    r"/wp-(?!content/uploads)|/\.well-known/|/cgi-bin/|ipfs|/url\?|\.php(?:[?#]|$)"
)
_PICTURE = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
_DATE = re.compile(rb"\d \w{3} +(\d{2,4}) +\d\d?:\d\d")
_GENERIC = frozenset(("the", "and", "com", "mail", "email", "info", "support", "service"))
_RUNNABLE = frozenset(
    ("exe", "scr", "js", "vbs", "jar", "bat", "lnk", "iso", "img", "docm", "xlsm")
)
_PAGES = frozenset(("htm", "html", "shtml", "xhtml", "svg"))
_ARCHIVES = frozenset(("rar", "ace", "arj", "cab", "7z", "z", "lzh"))


class _Sender(NamedTuple):
    address: str
    home: str  # its registered domain
    name: str
    signs: tuple[str, ...]


def signs(message: Message) -> list[str]:
    found = list(message.disguises)
    sender = _sender(message.sender)
    found += sender.signs
    if len(message.headers) > 1:
        found += _of_headers(message, sender)
        found += _of_recipient(message, sender)
    if message.links or "://" in message.text:
        # Nobody expects a person with a free mailbox to link to its provider.
        found += _of_links(message, "" if "from-free" in sender.signs else sender.home)
    if (
        0 < len(message.links) <= 8
        and "name-in-address" in sender.signs
        and _is_run_together(sender)
    ):
        found.append("name-run-together")
    if message.parts:
        found += _of_parts(message)
    return found


@lru_cache(maxsize=1024)
def _address(header: bytes) -> tuple[str, str]:
    """The local part and the host of the first address."""
    text = header.decode(errors="replace").lower()
    start = text.find("<") + 1
    if at := _ADDRESS.search(text, start):
        return text[start : at.start()].rpartition(" ")[2], at[1]
    return "", ""


@lru_cache(maxsize=1024)
def _sender(header: str) -> _Sender:
    name, _, address = header.lower().rpartition("<")
    local, host = _address(address.encode())
    if not host:
        nameless = not header.strip("<> ") or _POSTMASTER.search(header)
        return _Sender("", "", name, () if nameless else ("from-no-address",))
    if _RESERVED.search(host) or _POSTMASTER.match(local):
        return _Sender(f"{local}@{host}", "", name, ())
    kinship = _kinship(name, local, host)
    # Odd letters are no accident where the display name has them too.
    named = kinship in ("name-in-domain", "name-in-subdomain")
    found = [f"from-{kind}" for kind in kinds(host) if not (named and kind == "random")]
    if _RANDOM_NAME.search(local.partition("+")[0]):
        found.append("from-random-name")
    if _ROLE.search(local):
        found.append("from-role")
    if "_" in name and "@" not in name:
        found.append("name-underscores")
    if not name.isascii() and _PICTURE.search(name):
        found.append("name-picture")
    if kinship:
        found.append(kinship)
    if not named and _MISSPELT.search(header[: len(name)]):
        found.append("name-misspelt")
    return _Sender(f"{local}@{host}", owner(host)[0], name, tuple(found))


def _kinship(name: str, local: str, host: str) -> str:
    """How the sender's display name fits the address."""
    home, words = owner(host)[0], _WORD.findall(name)
    if "." in name and (named := _NAMED_DOMAIN.search(name)) and owner(named[0])[0] != home:
        return "name-other-domain"
    firm = home.partition(".")[0].replace("-", "")
    brands = BRANDS.intersection(words)
    if (
        brands
        and " via " not in name.replace("(", " ")
        and not any(firm.startswith(brand) for brand in brands)
        and len(firm) > 3
    ):
        return "name-borrowed-brand"
    if any(word in firm for word in words if word not in _GENERIC):
        return "name-in-domain" if host == home else "name-in-subdomain"
    if any(word in local for word in words):
        return "name-in-address"
    return "name-unrelated" if words else ""


def _is_run_together(sender: _Sender) -> bool:
    """Throwaway domains send as "Prize Centre <prizecentre@...>"."""
    words, (local, _, host) = sender.name.strip('" ').split(), sender.address.partition("@")
    return len(words) > 1 and local == "".join(words) and "free" not in kinds(host)


def _of_headers(message: Message, sender: _Sender) -> list[str]:
    headers, subject = message.headers, message.subject
    found = []
    date = _DATE.search(headers.get(b"date", b""))
    if b"date" in headers and not date:
        found.append("odd-date")
    # A mailing list signs, and sets Reply-To, itself.
    listed = b"list-post" in headers
    if sender.home and not listed:
        found += _of_signatures(headers, sender.home, int(date[1]) if date else 0)
    if sender.home and b"reply-to" in headers:
        local, host = _address(headers[b"reply-to"][:300])
        if host and f"{local}@{host}" != sender.address:
            if "free" in kinds(host):
                found.append("reply-to-free")
            elif not listed and owner(host)[0] != sender.home:
                found.append("reply-to-other")
    if b"in-reply-to" in headers or b"references" in headers:
        found.append("in-thread" if ":" in subject[:6] or listed else "thread-without-re")
    elif subject[:3].lower() == "re:" and b"date" in headers:
        found.append("re-without-thread")
    if subject.isupper() and len(subject) > 9 and subject.isascii():
        found.append("subject-shouts")
    if headers.get(b"x-priority", b"")[:1] in (b"1", b"2"):
        found.append("urgent")
    return found


def _of_signatures(headers: Headers, home: str, year: int) -> list[str]:
    """What the message claims. Nothing here is verified."""
    found = ["feedback-id"] if b"feedback-id" in headers else []
    if b"list-unsubscribe-post" in headers:
        found.append("one-click-unsubscribe")
    if b"dkim-signature" in headers:
        signers = _SIGNER.findall(headers[b"dkim-signature"].lower())[:5]
        domains = {owner(signer.decode())[0] for signer in signers}
        found.append("signed-by-home" if home in domains else "signed-by-other")
        if len(domains) > 1:
            found.append("signed-twice")
    elif year >= 2018 and b"to" in headers:
        found.append("unsigned")
    return found


def _of_recipient(message: Message, sender: _Sender) -> list[str]:
    to = message.headers.get(b"to")
    if to is None or _POSTMASTER.match(sender.address):
        return []
    local, host = _address(to[:300])
    if not host:
        return [] if b"@" in to else ["to-nobody"]
    address, found = f"{local}@{host}", []
    if address == sender.address:
        return ["to-self"] if sender.home else []
    if host in sender.name and sender.home != owner(host)[0]:
        found.append("recipient-in-name")
    if host in message.subject.lower():
        found.append("recipient-in-subject")
    if address in message.text[:300] and b"in-reply-to" not in message.headers:
        found.append("recipient-in-opening")
    spellings = address, binascii.b2a_base64(address.encode()).decode().rstrip("=\n")
    for target, _ in message.links[:3]:
        if target.rstrip("=").endswith(spellings) and not target.startswith("mailto"):
            found.append("recipient-in-link")
    return found


def _of_links(message: Message, home: str) -> set[str]:
    found, hosts, targets = set(), set(), []
    for target, shown in message.links:
        if link := _LINK.search(target):
            targets.append(target)
            hosts.add(link[1].lower())
            named = "://" in shown and _LINK.search(shown)
            if named and owner(named[1].lower())[0] != owner(link[1].lower())[0]:
                found.add("link-names-other-domain")
    if targets:
        distinct = len(set(targets))
        found.add(f"links-{min(distinct.bit_length(), 5)}")
        if len(targets) > 2 and distinct * 2 <= len(targets):
            found.add("links-repeated")
        if targets[0].startswith("http:"):
            found.add("link-insecure")
        if distinct <= 3 and any(map(_STRAY_PATH.search, targets)):
            found.add("link-stray-path")
    elif message.text.count("://") <= 2 and b"in-reply-to" not in message.headers:
        hosts = set(map(str.lower, _LINK.findall(message.text)))  # more are references
    # Newsletters and discussions link to all sorts, so a kind counts only where it prevails.
    noted = [kind for host in hosts for kind in kinds(host)]
    found |= {f"link-{kind}" for kind in set(noted) if 2 * noted.count(kind) >= len(hosts)}
    if targets and hosts == {home}:
        found.add("links-all-bare-home")
    if home and hosts:
        found.add("link-home" if home in [owner(host)[0] for host in hosts] else "link-away")
    return found


def _of_parts(message: Message) -> list[str]:
    found = []
    for media_type, filename in message.parts:
        ending = filename.rpartition(".")[2].lower()
        if ending in _RUNNABLE:
            found.append("file-runnable")
        elif ending in _PAGES:
            found.append("file-page")
        elif ending in _ARCHIVES:
            found.append("file-rare-archive")
        elif media_type in ("message/delivery-status", "text/calendar"):
            found.append(media_type)
        elif filename and not media_type.startswith("image/"):
            found.append("file-other")
    if len(message.text[:2000].split(None, 10)) <= 10 and message.text.isascii():
        found.append("only-pictures" if message.images else "no-text")
    if message.images:
        found.append(f"images-{min(message.images.bit_length(), 5)}")
    if hidden := len(message.hidden.split(None, 100)):
        more = hidden > 100 and len(message.hidden) > len(message.text) / 2
        found.append("much-hidden" if more else "little-hidden")
    return found
