"""What the From header shows of a sender: the address, the name, and how well they fit."""

import re
from functools import lru_cache
from typing import NamedTuple

from classifier.features import brands
from classifier.features.domains import kinds, owner

POSTMASTER = re.compile("(?i)mailer-daemon|postmaster")
_ADDRESS = re.compile(r"@((?:[\w-]+\.)+[a-z][\w-]+)")
_NAMED_DOMAIN = re.compile(r"\b(?:[a-z0-9-]{2,60}\.){1,5}(?:com|org|net|gov|edu|[a-z]{2})(?![\w.])")
_WORD = re.compile(r"[a-z]{3,}")
_RESERVED = re.compile(r"(?:^|\.)example(?:\.(?:com|net|org))?$")  # a blanked address (RFC 2606)
_MISSPELT = re.compile(r"[a-z][I0][a-z]|\b0[a-z]{3}")  # "WaImart"
_RANDOM_NAME = re.compile(r"[b-df-hj-np-tv-xz]{6}|[a-z]\d+[a-z]+\d|\d{5}")
_RANDOM_LABEL = re.compile(r"[b-df-hj-np-tv-xz]{6}|\d-\d++-\d|^(?:vps|vmi|srv|server)-?\d{3}")
_PICTURE = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
_DECORATED = re.compile(r"^[\s\"]*[*.#_~`!=>-]|\S {4}|!|[\u2190-\u21ff\u2300-\u25ff\u2900-\u2bff]")
_RELAYED = re.compile(r"\b(?:via|from|through|über|por|vía|przez)\b")
_GENERIC = frozenset(("the", "and", "com", "mail", "email", "info", "support", "service"))
_ANYONES = frozenset(("cheap-ending", "free", "hosted"))  # anyone can have an address there
_ABUSED_ENDINGS = frozenset(
    "autos bar beauty best bid boats bond buzz cam cf cfd christmas click cyou forum fun ga gq "
    "hair help homes icu live loan lol makeup ml mom monster online pics pw quest rest sbs shop "
    "site skin store su tk top vip website win xyz".split()
)
_OFFICE = re.compile(
    r"\b(?:support|securit|account|admin|billing|help ?desk|webmail|mailbox|e-?mail|server|alert"
    r"|notif|verif|payment|invoice|order|reward|wallet|bank|banc|customer|dep(?:artmen)?t|delivery"
    r"|cloud|service|kunden|sicherheit|paket|soporte|suporte|atendimento|seguran|aviso|livraison"
    r"|colis|klantenservice|servizio|assistenza)"
)


class Sender(NamedTuple):
    address: str
    home: str  # its registered domain, or "" if the address is missing or blanked
    name: str
    kinship: str
    is_free: bool
    signs: tuple[str, ...]


@lru_cache(maxsize=1024)
def address_in(header: bytes) -> tuple[str, str]:
    """The local part and the host of the first address."""
    text = header.decode(errors="replace").lower()
    start = text.find("<") + 1
    if at := _ADDRESS.search(text, start):
        return text[start : at.start()].rpartition(" ")[2], at[1]
    return "", ""


@lru_cache(maxsize=1024)
def sender_of(header: str) -> Sender:
    name, _, address = header.lower().rpartition("<")
    local, host = address_in(address.encode())
    if not host:
        nameless = not header.strip("<> ") or POSTMASTER.search(header)
        return Sender("", "", name, "", False, () if nameless else ("from-no-address",))
    if _RESERVED.search(host):
        claim = _claim(name, "example.org", "")
        return Sender(f"{local}@{host}", "", name, "", False, (claim,) * (claim == "name-impostor"))
    home, kinship, is_free = owner(host)[0], _kinship(name, local, host), "free" in kinds(host)
    # Odd letters are no accident where the display name has them too.
    named = kinship in ("name-in-domain", "name-in-subdomain")
    found = [f"from-{kind}" for kind in kinds(host) if not (named and kind == "random")]
    if _RANDOM_NAME.search(local.partition("+")[0]):
        found.append("from-random-name")
    if home.rpartition(".")[2] in _ABUSED_ENDINGS or (
        "hosted" in kinds(host) and ".gov" not in home
    ):
        found.append("from-throwaway")
    if len(local) > 21 and local.isalpha():
        found.append("from-long-name")
    if host != home and _RANDOM_LABEL.search(host.removesuffix(home)):
        found.append("from-random-branch")
    if "_" in name and "@" not in name:
        found.append("name-underscores")
    if not name.isascii() and _PICTURE.search(name):
        found.append("name-picture")
    if _DECORATED.search(name):
        found.append("name-decorated")
    if not named and _MISSPELT.search(header[: len(name)]):
        found.append("name-misspelt")
    is_providers = is_free and local in ("postmaster", "mailer-daemon", "noreply", "no-reply")
    found += filter(None, (kinship, _claim(name, home, kinship, is_providers)))
    return Sender(f"{local}@{host}", home, name, kinship, is_free, tuple(found))


def is_run_together(sender: Sender) -> bool:
    """Throwaway domains send as "Prize Centre <prizecentre@...>"."""
    words, local = sender.name.strip('" ').split(), sender.address.partition("@")[0]
    return len(words) > 1 and local == "".join(words) and not sender.is_free


def _kinship(name: str, local: str, host: str) -> str:
    """How the sender's display name fits the address."""
    home, words = owner(host)[0], _WORD.findall(name)
    if "." in name and (named := _NAMED_DOMAIN.search(name)) and owner(named[0])[0] != home:
        return "name-other-domain"
    firm = home.partition(".")[0].replace("-", "")
    if any(word in firm for word in words if word not in _GENERIC):
        return "name-in-domain" if host == home else "name-in-subdomain"
    if any(word in local for word in words):
        return "name-in-address"
    return "name-unrelated" if words else ""


def _claim(name: str, home: str, kinship: str, is_providers: bool = False) -> str:
    """Whom the name speaks for, if the address does not bear it out."""
    # In "Ann (via Google Docs)" and "PayPal via Lists" the service comes last.
    if named := brands.named_in(name):
        service = _WORD.findall(_RELAYED.split(name)[-1]) if _RELAYED.search(name) else []
        borne_out = brands.may_own(named, home) or any(word in home for word in service)
        is_anyones = not is_providers and not _ANYONES.isdisjoint(kinds(home))
        has_own_ending = home.rpartition(".")[2] in named
        return "" if has_own_ending or (borne_out and not is_anyones) else "name-impostor"
    unfit = kinship in ("name-unrelated", "name-in-address") and "mail delivery" not in name
    return "name-official" if unfit and _OFFICE.search(name) else ""
