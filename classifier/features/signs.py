"""Facts about how a message is built, which mean the same in every mailbox and language.

A header that is missing gives no sign, since saved and rebuilt mail often lacks them.
"""

import re
from functools import lru_cache

from classifier.features.domains import BRANDS, FREE_MAIL, OPEN_HOSTS, SHORTENERS, owner
from classifier.mail.message import Message

_ADDRESS = re.compile(r"@(?<=[\w.+=-]@)((?:[\w-]+\.)+[a-z][\w-]+)")
_HOST = re.compile(r"://(?:[^\s/@?#]{0,100}@)?([\w.-]{1,200})([^\s<>\"]*)")
_NAMED_DOMAIN = re.compile(r"\b((?:[a-z0-9-]{1,60}\.){1,5}(?:com|org|net|gov|edu|[a-z]{2}))\b")
_SIGNER = re.compile(r"\bd=([\w.-]+)")
_UNSPEAKABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}|[a-z]\d+[a-z]+\d|\d{4}")
_WORD = re.compile(r"[a-z]{3,}")
_ZONED_DATE = re.compile(rb"\d \w{3} (\d{4}) +\d\d?:\d\d")
_SOBER_ENDINGS = frozenset("com org net edu gov mil int app dev email coop aero cat news".split())
_CHEAP_COUNTRIES = frozenset("tk ml ga cf gq pw su cc ws".split())
_GENERIC = frozenset("the and com mail email info support service account secure online".split())
_CRAFT = {
    "doctype": "<!DOCTYPE",
    "viewport": "viewport",
    "layout": "presentation",
    "outlook": "mso-",
    "alt": "alt=",
    "font": "<font",
    "form": "<form",
    "center": "<center",
}
_MACHINE = re.compile(r"reply|news|notif|alert|order|receipt|billing|hello|team|mailer-daemon")
_TRACKER = re.compile(r"(?:cli?c?k|links?|track|trk|url|e?mail|news|go|view|[a-z])\w{0,6}\.[^.]+\.")


def signs(message: Message) -> list[str]:
    found = [f"disguise-{name}" for name in message.disguises]
    home = ""
    if message.sender:
        home = _sender(message, found)
    if b"to" in message.headers:
        _recipient(message, home, found)
    if len(message.headers) > 1:
        _headers(message, home, found)
    if message.links or "://" in message.text:
        _links(message, home, found)
    if message.parts:
        _body(message, found)
    return found


def _header(message: Message, name: bytes) -> str:
    return message.headers.get(name, b"")[:500].decode("latin-1").lower()


def _address(text: str) -> tuple[str, str]:
    """The local part and host of the address in a lower-case header."""
    start = text.rfind("<") + 1
    if at := _ADDRESS.search(text, start):
        return text[start : at.start()].rpartition(" ")[2], at[1]
    return "", ""


@lru_cache(maxsize=8192)
def _kind_of_host(host: str) -> tuple[str, ...]:
    domain, hosted = owner(host)
    name, _, ending = domain.partition(".")
    if ending.isdigit():
        return ("numeric",)
    if domain in SHORTENERS:
        return ("shortener",)
    if hosted or host.endswith(OPEN_HOSTS):
        return ("hosted",)
    if name in FREE_MAIL:
        return ("free",)
    kinds = []
    top = ending.rpartition(".")[2]
    if top in _CHEAP_COUNTRIES or (len(top) > 2 and top not in _SOBER_ENDINGS):
        kinds.append("cheap-ending")
    if _UNSPEAKABLE.search(name):
        kinds.append("random")
    return tuple(kinds)


def _sender(message: Message, found: list[str]) -> str:
    """Returns the sender's registered domain."""
    sender = message.sender.lower()
    local, host = _address(sender)
    if not host:
        found.append("from-no-address")
        return ""
    home = owner(host)[0]
    kinds = _kind_of_host(host)
    found += [f"from-{kind}" for kind in kinds]
    if _UNSPEAKABLE.search(local):
        found.append("from-random-name")
    if _MACHINE.search(local):
        found.append("from-machine")
    name = sender.rpartition("<")[0]
    if "_" in name and "@" not in name:
        found.append("name-underscores")
    if words := _WORD.findall(name):
        squeezed = home.partition(".")[0].replace("-", "")
        if "." in name and (named := _NAMED_DOMAIN.search(name)) and owner(named[1])[0] != home:
            found.append("name-other-domain")
        elif any(word in squeezed for word in words if word not in _GENERIC):
            found.append("name-in-domain" if host == home else "name-in-subdomain")
        elif not BRANDS.isdisjoint(words):
            found.append("name-borrowed-brand")
        elif any(word in local for word in words):
            found.append("name-in-address")
        else:
            found.append("name-unrelated-free" if "free" in kinds else "name-unrelated")
    reply_local, reply_host = _address(_header(message, b"reply-to"))
    if reply_host and (reply_local, reply_host) != (local, host):
        if "free" in _kind_of_host(reply_host):
            found.append("reply-to-free")
        elif b"list-post" not in message.headers:
            found.append("reply-to-home" if owner(reply_host)[0] == home else "reply-to-other")
    return home


def _recipient(message: Message, home: str, found: list[str]) -> None:
    local, host = _address(_header(message, b"to").partition(",")[0] or "")
    if not host:
        if b"@" not in message.headers[b"to"]:
            found.append("to-nobody")
        return
    address, subject, sender = f"{local}@{host}", message.subject.lower(), message.sender.lower()
    if "example" in host and "example" in sender:
        return  # both were blanked out
    if address in sender:
        found.append("to-self")
    elif host in sender.rpartition("<")[0]:
        found.append("recipient-in-name")
    if host in subject:
        found.append("recipient-in-subject")
    if host in message.text[:300]:
        found.append("recipient-in-opening")
    if any(address in target and "mailto" not in target for target, _ in message.links[:3]):
        found.append("recipient-in-link")


def _headers(message: Message, home: str, found: list[str]) -> None:
    headers = message.headers
    date = _ZONED_DATE.search(headers.get(b"date", b""))
    listed = b"list-post" in headers  # a mailing list signs and offers the way out itself
    if home and not listed:
        if signatures := headers.get(b"dkim-signature"):
            signers = _SIGNER.findall(signatures.decode("latin-1").lower())
            domains = {owner(signer[:200])[0] for signer in signers[:5]}
            found.append("signed-by-home" if home in domains else "signed-by-other")
            if len(domains) > 1:
                found.append("signed-twice")
        elif date and date[1] >= b"2018" and b"message-id" in headers and b"to" in headers:
            found.append("unsigned")
        if b"list-unsubscribe" in headers:
            one_click = b"list-unsubscribe-post" in headers
            found.append("unsubscribe-one-click" if one_click else "unsubscribe")
    if b"in-reply-to" in headers or b"references" in headers:
        found.append("in-thread")
    elif message.subject[:3].lower() == "re:" and b"message-id" in headers:
        found.append("re-without-thread")
    if b"date" in headers and not date:
        found.append("odd-date")
    if b"feedback-id" in headers:
        found.append("feedback-id")
    if message.subject.isupper() and len(message.subject) > 9 and message.subject.isascii():
        found.append("subject-shouts")
    if b"base64" in headers.get(b"content-transfer-encoding", b"") and message.text.isascii():
        found.append("needless-base64")
    if headers.get(b"x-priority", b"")[:1] in (b"1", b"2"):
        found.append("urgent")


def _links(message: Message, home: str, found: list[str]) -> None:
    targets = []
    for target, shown in message.links:
        if link := _HOST.search(target):
            host = link[1].lower().rstrip(".")
            targets.append((host, link[2]))
            named = "." in shown and _HOST.search(shown)
            if named and owner(named[1].lower())[0] != owner(host)[0]:
                found.append("link-names-other-domain")
    if not targets:
        targets = [(h.lower().rstrip("."), p) for h, p in _HOST.findall(message.text)[:40]]
    hosts = {host for host, _ in targets}
    found += {f"link-{kind}" for host in hosts for kind in _kind_of_host(host)}
    if home and hosts:
        at_home = any(owner(host)[0] == home for host in hosts)
        found.append("link-home" if at_home else "link-away")
    if any(map(_TRACKER.match, hosts)):
        found.append("link-tracker")
    if message.links and message.links[0][0].startswith("http:"):
        found.append("link-insecure")
    if message.links:
        distinct = len(set(targets))
        found.append(f"links-{distinct.bit_length()}")
        if len(targets) > 2 and distinct * 2 <= len(targets):
            found.append("links-repeated")


def _body(message: Message, found: list[str]) -> None:
    for media_type, filename in message.parts:
        if "." in filename:
            found.append(f"file-{filename.rpartition('.')[2].lower()[:6]}")
        elif not media_type.startswith("text/"):
            found.append(f"part-{media_type}")
    if len(message.text.split(None, 10)) <= 10:
        found.append("no-text")
    if message.tags:
        found.append(f"images-{min(message.images.bit_length(), 5)}")
        if hidden := len(message.hidden.split(None, 100)):
            more = hidden > 100 and len(message.hidden) > len(message.text) / 2
            found.append("much-hidden" if more else "little-hidden")
        if len(message.parts) == 1:
            found.append("html-only")
        found += [f"html-{name}" for name, mark in _CRAFT.items() if mark in message.tags]
