"""What every request must pass, and what every answer carries."""

import hmac
import socket
from collections.abc import Iterable
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

from milter.settings import Settings
from milter.settings.addresses import parse_address

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",  # under no-referrer, our own forms would say "Origin: null"
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Robots-Tag": "noindex",
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def host_is_ours(request: Request, settings: Settings) -> bool:
    """A stranger who points a name of theirs at this host must not reach the page under it."""
    try:
        asked = urlsplit("//" + request.headers.get("host", ""))
        _ = asked.port  # raises unless it is a number
    except ValueError:
        return False
    plain = asked.username is None and not (asked.path or asked.query or asked.fragment)
    return plain and (asked.hostname or "").rstrip(".") in _our_hosts(request, settings)


def _our_hosts(request: Request, settings: Settings) -> Iterable[str]:
    yield from _LOOPBACK
    if named := urlsplit(settings.web_url).hostname:
        yield named
    if settings.web and isinstance(address := parse_address(settings.web), tuple):
        yield address[0].lower()
    host, port = request.scope.get("server") or ("", None)
    if port is not None:
        yield _unmapped(host)
        if not _is_local(host):
            yield from (socket.gethostname().lower(), settings.hostname.lower() or "localhost")


def is_cross_site(request: Request, settings: Settings) -> bool:
    """By the browser's own word. Another port of the same host is another site here."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return True
    public = urlsplit(settings.web_url.lower())
    host = request.headers.get("host", "").lower()
    ours = (f"http://{host}", f"https://{host}", f"{public.scheme}://{public.netloc}")
    origin = request.headers.get("origin")
    return origin is not None and origin.lower() not in map(_without_default_port, ours)


def form_token(cookie: str) -> str:
    """What our forms send back. Another site can make a browser send the cookie, but not this."""
    return hmac.new(cookie.encode(errors="replace"), b"form", "sha256").hexdigest()


def token_fits(token: str, cookie: str) -> bool:
    return bool(cookie) and hmac.compare_digest(
        token.encode(errors="replace"), form_token(cookie).encode()
    )


def is_https(settings: Settings) -> bool:
    return settings.web_url.lower().startswith("https:")


def is_private(request: Request, settings: Settings) -> bool:
    """Whether a password can come this way without crossing a network in the clear."""
    return is_https(settings) or not request.client or _is_local(request.client.host)


def client_of(request: Request, settings: Settings) -> str:
    """Whom to count failed passwords against. Only a reverse proxy on this host may name them."""
    host = request.client.host if request.client else "127.0.0.1"
    if settings.web_url and _is_local(host):
        # The last is the one that our proxy added; a client can write all before it.
        forwarded = ",".join(request.headers.getlist("x-forwarded-for"))
        host = forwarded.rpartition(",")[2].strip() or host
    try:
        address = ip_address(_unmapped(host))
    except ValueError:
        return "unknown"
    # One subscriber has a whole /64 of IPv6 addresses.
    return address.packed[:8].hex() if address.version == 6 else str(address)


def _without_default_port(origin: str) -> str:
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


def _unmapped(host: str) -> str:
    address = ip_address(host)
    return str(address.ipv4_mapped or address) if isinstance(address, IPv6Address) else host


def _is_local(host: str) -> bool:
    return ip_address(_unmapped(host)).is_loopback
