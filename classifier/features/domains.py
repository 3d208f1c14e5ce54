"""Who owns a host name, by the public suffix list, and the kinds of host that spam favours."""

import os
import re
import unicodedata
from functools import cache, lru_cache

_MOST_LABELS = 7  # in a rule
_LONGEST_LABEL = 63

_RANDOM = re.compile(r"[b-df-hj-np-tv-xz]{6}|[a-z]\d+[a-z]+\d|\d{4}")
_SOBER_ENDINGS = frozenset(
    "com org net edu gov mil int app dev email coop aero cat news bank example test".split()
)
_CHEAP_COUNTRIES = frozenset(("tk", "ml", "ga", "cf", "gq", "pw", "su", "cc", "ws"))
_FREE_MAIL = frozenset(
    "gmail googlemail yahoo ymail hotmail outlook live msn aol aim icloud me mail gmx web yandex "
    "proton protonmail zoho zohomail qq foxmail yeah 163 126 sina naver daum rediffmail "
    "libero".split()
)
_SHORTENERS = frozenset(
    "bit.ly t.co tinyurl.com goo.gl ow.ly is.gd cutt.ly rebrand.ly rb.gy t.ly shorturl.at "
    "tiny.cc s.id v.gd qrco.de clck.ru".split()
)
# Where anyone can put up a page or a form, besides the services that the suffix list names.
_OPEN_HOSTS = (
    "storage.googleapis.com",
    "storage.cloud.google.com",
    "docs.google.com",
    "drive.google.com",
    "sites.google.com",
    "script.google.com",
    "forms.gle",
    "forms.office.com",
    "amazonaws.com",
    "onmicrosoft.com",
    "core.windows.net",
    "digitaloceanspaces.com",
    "backblazeb2.com",
    "ipfs.io",
    "weebly.com",
    "telegra.ph",
)
# Names that phishing borrows most. Their own mail comes from a domain that has the name in it.
BRANDS = frozenset(
    "adobe aeon airbnb alibaba amazon amex apple barclays binance bradesco chase citibank "
    "coinbase correios correos costco dhl disney docusign dpd dropbox ebay facebook fedex geico "
    "google gmail hsbc icloud ikea instagram irs itau kraken ledger lidl linkedin mastercard "
    "mcafee metamask microsoft netflix norton onedrive paypal postnl rakuten ripple santander "
    "sharepoint sparkasse spotify trezor ups usps volksbank walmart wellsfargo wetransfer "
    "whatsapp".split()
)


@cache
def _suffixes() -> tuple[frozenset[str], frozenset[str]]:
    """Those of registries, and those of hosting services."""
    with open(os.path.join(os.path.dirname(__file__), "public_suffixes.txt")) as file:
        registries, services = file.read().split("\n", 3)[3].split("\n\n")
    return frozenset(registries.split()), frozenset(services.split())


@lru_cache(maxsize=8192)
def owner(host: str) -> tuple[str, bool]:
    """The registered domain of a lower-case host, and whether a hosting service gave it out.

    The domain is in ASCII, so both spellings of an international name have the same owner.
    """
    labels = host.rstrip(".").split(".")[-_MOST_LABELS - 1 :]
    if not host.isascii():
        labels = [_in_ascii(label) for label in labels]
    if len(labels) > 2:
        registries, services = _suffixes()
        for size in range(len(labels) - 1, 1, -1):
            suffix = ".".join(labels[-size:])
            if "!" + suffix in registries:
                return suffix, False
            for rule in suffix, "*." + suffix.partition(".")[2]:
                if rule in registries or rule in services:
                    return ".".join(labels[-size - 1 :]), rule in services
    return ".".join(labels[-2:]), False


def _in_ascii(label: str) -> str:
    if label.isascii() or len(label) > _LONGEST_LABEL:  # punycode takes quadratic time
        return label
    label = unicodedata.normalize("NFKC", label).lower()
    return label if label.isascii() else "xn--" + label[:_LONGEST_LABEL].encode("punycode").decode()


@lru_cache(maxsize=8192)
def kinds(host: str) -> tuple[str, ...]:
    """What is worth noting about a lower-case host."""
    domain, hosted = owner(host)
    name, top = domain.partition(".")[0], domain.rpartition(".")[2]
    if top.isdigit():
        return () if host.startswith(("10.", "127.", "192.168.")) else ("numeric",)
    if domain in _SHORTENERS:
        return ("shortener",)
    if hosted or host.endswith(_OPEN_HOSTS):
        return ("hosted",)
    if name in _FREE_MAIL:
        return ("free",)
    cheap = top in _CHEAP_COUNTRIES or (len(top) > 2 and top not in _SOBER_ENDINGS and name != top)
    # An international name only looks odd in its ASCII spelling.
    random = not name.startswith("xn--") and bool(_RANDOM.search(name))
    return ("cheap-ending",) * (cheap and not top.startswith("xn--")) + ("random",) * random
