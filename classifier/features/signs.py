"""Facts about how a message is built, which mean the same in every mailbox and language.

No sign rests on what a sender asserts unseen, such as a thread, a list or a signature, and no
such header takes a sign away. A header that is missing gives no sign, since saved and rebuilt
mail often lacks them. A sign keeps its meaning once released; `sentences` says what each is.
"""

import binascii
import re
from functools import lru_cache

from classifier.features import brands
from classifier.features.domains import kinds, owner
from classifier.features.sender_signs import Sender, address_in, is_run_together, sender_of
from classifier.mail.message import Message

DATE = re.compile(rb"\d \w{3} +(\d{2,4}) +\d\d?:\d\d")
_LINK = re.compile(r"://(?:[^\s/@?#]{0,100}+@)?([\w.-]{1,200})")
_STRAY_PATH = re.compile(
    r"/wp-(?!content/uploads)|/\.well-known/|/cgi-bin/|ipfs|/url\?|\.php(?:[?#]|$)"
)
_CODE_PATH = re.compile(r"://(?:www\.)?[\w-]+\.\w+/(?=[\w-]*[A-Z])(?=[\w-]*\d)[\w-]{12}")
# Hosted, but where people share documents, forms and their own projects every day.
_EVERYDAY_HOST = re.compile(
    r"(?:(?:docs|drive|sites)\.google\.com|forms\.gle|forms\.office\.com|github\.io|notion\.site"
    r"|githubusercontent\.com|readthedocs\.io|myshopify\.com|awstrack\.me)$"
)
# "WaImart", "1OO", "a_new_Offer", "F.R.E.E." or a gap, each found by its rarest character.
_DISGUISED = re.compile(
    r"[IO._ ](?:(?<=[a-z]I)[a-z]{2}|(?<=\dO)O|(?<=[a-z]_)[A-Za-z]+_[A-Z]"
    r"|(?<=[A-Z][._])(?:[A-Z][._]){3}|(?<= ) {5})"
)
_GREETING = re.compile(
    r"(?i)\b(?:dear|hi|hello|hey|attn|attention|hallo|hola|ol[aá]|oi|bonjour|ciao|beste|caro"
    r"|gentile|(?:prezad|estimad)[oa](?:\(a\)|/a)?|cliente|user|congratulations)[ ,:!]+$"
)
_COIN_ADDRESS = re.compile(r"\b(?:bc1[a-z0-9]{30,60}|[13][a-km-zA-HJ-NP-Z1-9]{32,33})\b")
# Hundreds of dollars with cents. It starts at the point, which a search finds far sooner.
_AMOUNT = re.compile(
    r"\.(?<=\d{3}\.)\d\d(?: ?(?:\$|USD)|(?<=\$.{6})|(?<=\$ .{6})|(?<=USD.{6})|(?<=USD .{6}))"
)
_TELEPHONE = re.compile(r"1\W{0,4}[2-9][\dOIl]{2}\W{1,4}[\dOIl]{3}\W{1,4}[\dOIl]{4}\b")
_RUNNABLE = frozenset(
    ("exe", "scr", "js", "vbs", "jar", "bat", "lnk", "iso", "img", "docm", "xlsm")
)
_PAGES = frozenset(("htm", "html", "shtml", "xhtml", "svg"))
_ARCHIVES = frozenset(("rar", "ace", "arj", "cab", "7z", "z", "lzh"))


def signs(message: Message) -> list[str]:
    sender = sender_of(message.sender)
    found = [*message.disguises, *sender.signs, *_of_text(message)]
    if len(message.headers) > 1:
        found += _of_headers(message, sender)
        found += _of_recipient(message, sender)
    # Nobody expects a person with a free mailbox to link to its provider.
    home = "" if sender.is_free else sender.home
    if message.links or "://" in message.text:
        found += of_links(message, home)
    elif linking := [text for text in message.attached if "://" in text]:
        found += of_links(message._replace(text=linking[0]), home)
    if 0 < len(message.links) <= 8:
        if sender.kinship == "name-in-address" and is_run_together(sender):
            found.append("name-run-together")
        named = sender.home and brands.named_in(message.subject.lower())
        if named and not brands.may_own(named, sender.home):
            found.append("subject-brand")
    if message.parts:
        found += _of_parts(message)
    return found


def _of_text(message: Message) -> list[str]:
    found = []
    if _DISGUISED.search(message.subject):
        found.append("subject-disguised")
    if len(message.links) <= 2:
        for text in message.text, *message.attached:
            if ("itcoin" in text or "BTC" in text) and _COIN_ADDRESS.search(text):
                found.append("coin-address")
            if _AMOUNT.search(text) and _TELEPHONE.search(text):
                found.append("charge-and-telephone")
    return found


def _of_headers(message: Message, sender: Sender) -> list[str]:
    headers, subject = message.headers, message.subject
    found = []
    if b"date" in headers and not DATE.search(headers[b"date"]):
        found.append("odd-date")
    if sender.home and b"reply-to" in headers:
        local, host = address_in(headers[b"reply-to"][:300])
        if host and f"{local}@{host}" != sender.address:
            if "free" in kinds(host):
                found.append("reply-to-free")
            elif owner(host)[0] != sender.home:
                found.append("reply-to-other")
    if subject.isupper() and len(subject) > 9 and subject.isascii():
        found.append("subject-shouts")
    if headers.get(b"x-priority", b"")[:1] in (b"1", b"2"):
        found.append("urgent")
    return found


def _of_recipient(message: Message, sender: Sender) -> list[str]:
    to = message.headers.get(b"to")
    if to is None:
        return []
    local, host = address_in(to[:300])
    if not host:
        return [] if b"@" in to else ["to-nobody"]
    address, found = f"{local}@{host}", []
    if address == sender.address:
        return ["to-self"] if sender.home else []
    if host in sender.name and sender.home != owner(host)[0]:
        found.append("recipient-in-name")
    if host in message.subject.lower():
        found.append("recipient-in-subject")
    for text in message.text, *message.attached:
        if (at := text.find(address, 0, 400)) > 0 and _GREETING.search(text, max(0, at - 20), at):
            found.append("greets-address")
    if message.links:
        spellings = _spellings(address)
        for target, _ in message.links[:3]:
            if target.rstrip("=").endswith(spellings) and not target.startswith("mailto"):
                found.append("recipient-in-link")
    return found


@lru_cache(maxsize=1024)
def _spellings(address: str) -> tuple[str, str]:
    return address, binascii.b2a_base64(address.encode()).decode().rstrip("=\n")


def of_links(message: Message, home: str) -> set[str]:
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
        if distinct <= 7 and _CODE_PATH.search(targets[0]):
            found.add("link-code")
    elif message.text.count("://") <= 2:
        hosts = set(map(str.lower, _LINK.findall(message.text)))  # more are references
    # Newsletters and discussions link to all sorts, so a kind counts only where it prevails.
    if noted := [kind for host in hosts for kind in kinds(host)]:
        found |= {f"link-{kind}" for kind in set(noted) if 2 * noted.count(kind) >= len(hosts)}
        if "hosted" in noted and len(hosts) <= 4 and any(map(_is_throwaway, hosts)):
            found.add("link-throwaway")
    if targets and hosts == {home}:
        found.add("links-all-bare-home")
    if home and hosts:
        found.add("link-home" if home in [owner(host)[0] for host in hosts] else "link-away")
    return found


def _is_throwaway(host: str) -> bool:
    return "hosted" in kinds(host) and not _EVERYDAY_HOST.search(host)


def kind_of_file(media_type: str, filename: str) -> str:
    ending = filename.rpartition(".")[2].lower()
    if ending in _RUNNABLE:
        return "file-runnable"
    if ending in _PAGES:
        return "file-page"
    if ending in _ARCHIVES:
        return "file-rare-archive"
    return "file-other" if filename and not media_type.startswith("image/") else ""


def _of_parts(message: Message) -> list[str]:
    found = [kind_of_file(*part) for part in message.parts if part[1]]
    if len(message.text[:2000].split(None, 10)) <= 10 and message.text.isascii():
        found.append("only-pictures" if message.images else "no-text")
    if message.images:
        found.append(f"images-{min(message.images.bit_length(), 5)}")
    if hidden := len(message.hidden.split(None, 100)):
        more = hidden > 100 and len(message.hidden) > len(message.text) / 2
        found.append("much-hidden" if more else "little-hidden")
    return [name for name in found if name]
