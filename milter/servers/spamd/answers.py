"""The reply to each spamd verb, spelled exactly as spamc and Exim need it.

A request that cannot be served raises Refusal.
"""

import asyncio
import heapq
import logging
import os
import re

from classifier.errors import HamwiseError
from classifier.labels import Evidence
from classifier.scoring.stages import ByChecks, ByModel, ByTestString
from milter.filtering import tagging
from milter.filtering.outcomes import REQUIRED, points
from milter.filtering.screening import Screened, Screener
from milter.servers.spamd.callers import Caller
from milter.servers.spamd.request import Refusal, Request
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

_OK = b"SPAMD/1.1 0 EX_OK\r\n"
_BARE_REPLIES = {"PING": b"SPAMD/1.5 0 PONG\r\n", "SKIP": b""}
_REPORTED_TERMS = 10
# Where spamc takes the body to start when it joins it to our reply to HEADERS.
_SPAMC_BODY = re.compile(rb"\n\n|\r\n\r\n")


async def answer(request: Request, caller: Caller, screener: Screener, teacher: Teacher) -> bytes:
    if request.verb in _BARE_REPLIES:
        return _BARE_REPLIES[request.verb]
    raw = request.body
    if "compress" in request.headers:
        raw = await asyncio.to_thread(request.message, screener.settings.max_message_bytes)
    if request.verb == "TELL":
        return await asyncio.to_thread(_tell, request.headers, raw, caller, teacher)
    tags = request.verb in ("PROCESS", "HEADERS")
    recipients = [caller.user] if caller.user else []
    seal_for = caller.seal_for if tags else None
    screened = await screener.judge_async(raw, recipients, "spamd", seal_for=seal_for)
    outcome = screener.report(screened)
    if outcome.action == "defer":
        raise Refusal(os.EX_TEMPFAIL, "The message could not be scored")
    verdict = outcome.verdict
    spam = verdict is not None and verdict.verdict == "spam"
    threshold = screened.scores.threshold if screened.scores else screener.settings.threshold
    score = points(verdict, threshold) if verdict else 0.0
    status = f"Spam: {spam} ; {score} / {REQUIRED}\r\n\r\n".encode()
    unchanged = memoryview(b"")
    match request.verb:
        case "CHECK":
            return _OK + status
        case "PROCESS" | "HEADERS":
            body, start = tagging.tagged_head(raw, outcome)
            left_out = _SPAMC_BODY.search(raw) if request.verb == "HEADERS" else None
            unchanged = memoryview(raw)[start : left_out.end() if left_out else len(raw)]
        case "SYMBOLS":
            body = f"HAMWISE_{verdict.verdict.upper() if verdict else 'UNSCORED'}".encode()
        case "REPORT_IFSPAM" if not spam:
            body = b""
        case _:
            body = await asyncio.to_thread(_report, screened)
    # Exim speaks 1.2, and cannot read a reply that has both a length and a Spam line.
    measured = tags or request.version >= (1, 3)
    length = b"Content-length: %d\r\n" % (len(body) + len(unchanged)) if measured else b""
    return b"".join((_OK, length, status, body, unchanged))


def _report(screened: Screened) -> bytes:
    if not (verdict := screened.outcome.verdict):
        return b"hamwise: unscored\n"
    lines = [f"hamwise: {verdict.verdict}; probability={verdict.probability:.6f}"]
    try:
        evidence = _public_evidence(screened)
    except Exception:  # Exim asks for a report on all mail, which must not wait for this
        log.exception("spamd: a report lacks its evidence")
        evidence = []
    for term in heapq.nlargest(_REPORTED_TERMS, evidence, key=lambda term: abs(term.weight)):
        # Exim puts the report in a header, so the sender's words become short, plain ASCII.
        lines.append(f"{term.weight:+7.2f} {term.group:<10} {ascii(term.text[:40])[:50]}")
    return "".join(line + "\n" for line in lines).encode()


def _public_evidence(screened: Screened) -> list[Evidence]:
    """None of lessons, rules or known senders: any account may ask, and Exim mails the report."""
    if not (scores := screened.scores):
        return []
    one, public = scores.mail.only(screened.row), (ByModel, ByChecks, ByTestString)
    steps = [step for step in scores.steps if isinstance(step.stage, public)]
    return [term for s in steps for term in s.stage.evidence(s.before[screened.row], one)]


def _tell(headers: dict[str, str], raw: bytes, caller: Caller, teacher: Teacher) -> bytes:
    if not caller.may_teach:
        raise Refusal(os.EX_NOPERM, "Teach your own user, on the Unix socket; see docs/spamd.md")
    # "remote" asks for a report to outside services, of which we have none.
    learn, forget = ("local" in headers.get(name, "").lower() for name in ("set", "remove"))
    label, user = headers.get("message-class", "").lower(), caller.user
    done = b""
    try:
        if learn and forget:
            raise Refusal(os.EX_USAGE, "Set and Remove cannot both be local")
        if forget:
            done = b"DidRemove: local\r\n" if teacher.forget(user, [raw]) else b""
        elif learn:
            if label not in ("ham", "spam"):
                raise Refusal(os.EX_USAGE, "Message-class must be ham or spam")
            changed = teacher.teach(user, label, [raw])
            done = b"DidSet: local\r\n" if changed else b""
    except HamwiseError as error:
        raise Refusal(os.EX_TEMPFAIL, "The lesson could not be stored") from error
    return _OK + done + b"\r\n"
