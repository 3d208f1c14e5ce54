"""The group "signs", exactly as the first release defined it, for the models trained with it.

It differs from today's signs chiefly by taking a sender's word for threads, lists and signatures.
"""

import re

from classifier.features.domains import BRANDS, owner
from classifier.features.sender_signs import POSTMASTER, Sender, address_in, sender_of
from classifier.features.signs import DATE, kind_of_file, of_links, signs
from classifier.mail.message import Message
from classifier.mail.mime import Headers

_LATER = frozenset(
    "charge-and-telephone coin-address from-long-name from-random-branch greets-address link-code "
    "link-throwaway name-decorated name-impostor name-official subject-brand subject-disguised "
    "file-other from-throwaway".split()
)
_KINSHIPS = "name-in-domain", "name-in-subdomain", "name-in-address", "name-unrelated"
_CLAIMED_PARTS = "message/delivery-status", "text/calendar"
_ROLE = re.compile("reply|news|notif|alert|order|receipt|billing|hello|team")
_SIGNER = re.compile(rb"\bd=([\w.-]{1,200})")
_WORD = re.compile(r"[a-z]{3,}")


def first_signs(message: Message) -> list[str]:
    sender, headers = sender_of(message.sender), message.headers
    is_postmaster = bool(POSTMASTER.match(sender.address))
    if is_postmaster:  # nothing was held against a bounce's sender, or its recipient
        headers = {b"" if name == b"to" else name: value for name, value in headers.items()}
        message, sender = message._replace(sender="", headers=headers), sender_of("")
    found = set(signs(message)) - _LATER
    if sender.home and _ROLE.search(sender.address.partition("@")[0]):
        found.add("from-role")
    if sender.home and sender.kinship in _KINSHIPS and _borrows_brand(sender):
        found = found - {*_KINSHIPS, "name-run-together"} | {"name-borrowed-brand"}
    if b"in-reply-to" in headers and not any(name.startswith("links-") for name in found):
        found -= of_links(message, "" if sender.is_free else sender.home)
    if b"list-post" in headers:
        found.discard("reply-to-other")
    for media_type, filename in message.parts:
        kind = kind_of_file(media_type, filename)
        if kind in ("", "file-other"):
            found.add(media_type if media_type in _CLAIMED_PARTS else kind)
    if len(headers) > 1:
        found.update(_claims(message, sender))
    return sorted(found - {""})


def _borrows_brand(sender: Sender) -> bool:
    firm = sender.home.partition(".")[0].replace("-", "")
    named = BRANDS.intersection(_WORD.findall(sender.name))
    relayed = " via " in sender.name.replace("(", " ")
    return bool(named) and not relayed and len(firm) > 3 and not firm.startswith(tuple(named))


def _claims(message: Message, sender: Sender) -> list[str]:
    headers, subject = message.headers, message.subject
    listed = b"list-post" in headers
    found = _of_signatures(headers, sender.home) if sender.home and not listed else []
    if b"in-reply-to" in headers or b"references" in headers:
        found.append("in-thread" if ":" in subject[:6] or listed else "thread-without-re")
    elif subject[:3].lower() == "re:" and b"date" in headers:
        found.append("re-without-thread")
    address = "@".join(address_in(headers.get(b"to", b"")[:300]))
    is_other = address not in ("@", sender.address)
    if is_other and address in message.text[:300] and b"in-reply-to" not in headers:
        found.append("recipient-in-opening")
    return found


def _of_signatures(headers: Headers, home: str) -> list[str]:
    found = ["feedback-id"] if b"feedback-id" in headers else []
    if b"list-unsubscribe-post" in headers:
        found.append("one-click-unsubscribe")
    date = DATE.search(headers.get(b"date", b""))
    if b"dkim-signature" in headers:
        signers = _SIGNER.findall(headers[b"dkim-signature"].lower())[:5]
        domains = {owner(signer.decode())[0] for signer in signers}
        found.append("signed-by-home" if home in domains else "signed-by-other")
        if len(domains) > 1:
            found.append("signed-twice")
    elif date and int(date[1]) >= 2018 and b"to" in headers:
        found.append("unsigned")
    return found
