"""DNS blocklists of clients and of linked domains (RFC 5782)."""

import html
import re
from ipaddress import ip_address
from urllib.parse import unquote

from classifier.features.domains import owner
from classifier.labels import Evidence
from classifier.mail import mime
from milter.senders.resolver import NoAnswer, Records, Resolver
from milter.settings.blocklists import Blocklist

MAX_DOMAINS = 12
_MAX_TEXT = 200_000  # characters searched for links
_MAX_LINKS = 500
_LINK = re.compile(r"(?i)(?:://|www\.)([^\s/\\?<>\"'()\[\],]{4,300})")
_HOST = re.compile(r"[\w-]+(?:\.[\w-]+)+")
# Named by the markup of most HTML mail, and no link.
_NAMESPACES = ("w3.org", "openxmlformats.org")
_POSSIBLE = Blocklist("", answers=("127.0.0.2-127.255.254.255",))


def reversed_address(address: str) -> str:
    return ip_address(address).reverse_pointer.rsplit(".", 2)[0]


def linked_domains(raw: bytes) -> list[str]:
    """The first few, each as its owner registered it."""
    text = ""
    for part, _ in mime.leaves(mime.parse(raw)):
        if part.media_type.startswith(b"text/") and (room := _MAX_TEXT - len(text)) > 0:
            text += " " + part._replace(end=min(part.end, part.start + room)).text()
    domains: dict[str, None] = {}
    for link in dict.fromkeys(_LINK.findall(text)[:_MAX_LINKS]):
        # What stands before an @ is a user name, which is there to mislead.
        host = _HOST.match(unquote(html.unescape(link)).partition("#")[0].rpartition("@")[2])
        domain = owner(host[0].lower())[0] if host else ""
        if domain and domain.isascii() and not domain[-1].isdigit() and domain not in _NAMESPACES:
            domains[domain] = None
        if len(domains) == MAX_DOMAINS:
            break
    return list(domains)


async def answers_for(resolver: Resolver, blocklist: Blocklist, key: str) -> Records:
    """Raises NoAnswer, also for an answer by which a zone refuses us or which is none of its."""
    answers = await resolver.ask(f"{key}.{blocklist.zone}", "A")
    for answer in answers:
        if not _POSSIBLE.counts(answer):
            raise NoAnswer(f"it answered {answer}")
    return answers


async def listing(resolver: Resolver, blocklist: Blocklist, subject: str) -> Evidence | None:
    """`subject` is an address or a domain, whichever the zone lists."""
    key = reversed_address(subject) if blocklist.lists == "clients" else subject
    if any(map(blocklist.counts, await answers_for(resolver, blocklist, key))):
        return Evidence("blocklist", f"{subject} in {blocklist.zone}", blocklist.weight)
    return None
