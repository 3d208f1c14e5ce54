"""Domains that sign their mail and publish their policies on the tests' DNS server."""

import base64
from functools import cache

import dkim
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.clients import crlf

SELECTOR = "mail"


@cache
def keys(domain, bits=1024):
    """The private key, and the TXT record of the public one."""
    key = rsa.generate_private_key(65537, bits)
    old_style = form.PrivateFormat.TraditionalOpenSSL
    private = key.private_bytes(form.Encoding.PEM, old_style, form.NoEncryption())
    public = key.public_key().public_bytes(
        form.Encoding.DER, form.PublicFormat.SubjectPublicKeyInfo
    )
    return private, f"v=DKIM1; k=rsa; p={base64.b64encode(public).decode()}"


def publish(server, domain, spf="", dmarc="", bits=1024):
    server.add(f"{SELECTOR}._domainkey.{domain}", "TXT", keys(domain, bits)[1])
    if spf:
        server.add(domain, "TXT", f"v=spf1 {spf}")
    if dmarc:
        server.add(f"_dmarc.{domain}", "TXT", f"v=DMARC1; {dmarc}")


def signed(raw, domain, bits=1024, **options):
    raw = crlf(raw)
    return (
        dkim.sign(raw, SELECTOR.encode(), domain.encode(), keys(domain, bits)[0], **options) + raw
    )


def arc_sealed(raw, domain, found):
    """As a forwarder passes it on, with the results that it `found`."""
    raw = f"Authentication-Results: {domain}; {found}\r\n".encode() + crlf(raw)
    name = domain.encode()
    seal = dkim.arc_sign(raw, SELECTOR.encode(), name, keys(domain, 1024)[0], name)
    return b"".join(seal) + raw
