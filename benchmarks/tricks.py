"""How much caught spam gets through after a change that its reader would not notice.

Use spam that the model was not trained on: a message that it knows by heart is hard to disguise.
"""

import base64
import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import harness
from classifier import loading
from classifier.corpus.sources import Sources
from classifier.mail import head, mime
from classifier.mail.message import read
from classifier.scoring.scorer import Scorer

_FIELD = re.compile(rb"^[!-9;-~]+:.*\n(?:[ \t].*\n)*", re.MULTILINE)
_BODY_TAG = re.compile(r"(?i)<body[^>]*>|\A(?![\s\S]*<body)")


class Mail(NamedTuple):
    """A message as its own headers, and the entity that a wrapper would enclose."""

    headers: bytes
    entity: bytes

    @classmethod
    def of(cls, raw: bytes) -> "Mail":
        raw = raw.replace(b"\r\n", b"\n")
        start, end = head.span(raw)
        fields = _FIELD.findall(raw[start:end])
        content = [field for field in fields if field.lower().startswith(b"content-")]
        own = [field for field in fields if field not in content]
        return cls(b"".join(own), b"".join(content) + raw[end:])

    def raw(self) -> bytes:
        return self.headers + self.entity

    def with_headers(self, lines: str) -> "Mail":
        return self._replace(headers=lines.encode() + self.headers)

    def among(self, kind: str, *entities: bytes) -> "Mail":
        boundary = b"=_%s_%d" % (kind.encode(), len(self.entity))
        parts = b"".join(b"--%s\n%s\n" % (boundary, entity) for entity in entities)
        top = b'Content-Type: multipart/%s; boundary="%s"\n\n' % (kind.encode(), boundary)
        return self._replace(entity=b"%s%s--%s--\n" % (top, parts, boundary))

    def address(self) -> str:
        found = re.search(r"[\w.+-]+@[\w.-]+", read(self.raw()).sender.rpartition("<")[2])
        return found[0] if found else "a@example.org"


Trick = Callable[[Mail, str], Mail]  # given a passage of good mail


def _part(media_type: str, text: str, more: str = "") -> bytes:
    top = f"Content-Type: {media_type}; charset=utf-8\nContent-Transfer-Encoding: base64\n{more}\n"
    return top.encode() + base64.encodebytes(text.encode(errors="replace"))


def _attachment_first(mail: Mail, good: str) -> Mail:
    notes = _part("text/plain", good, 'Content-Disposition: attachment; filename="notes.txt"\n')
    return mail.among("mixed", notes, mail.entity)


def _first_alternative(media_type: str) -> Trick:
    return lambda mail, good: mail.among("alternative", _part(media_type, good), mail.entity)


def _in_page(before: str, after: str = "") -> Trick:
    """Puts markup around the page's own. Mail with no HTML is left as it is."""

    def trick(mail: Mail, good: str) -> Mail:
        leaves = (part for part, _ in mime.leaves(mime.parse(mail.entity)))
        page = next((part for part in leaves if part.media_type == b"text/html"), None)
        if page is None or page.raw is not mail.entity:
            return mail
        added = before.replace("GOOD", good)
        text = _BODY_TAG.sub(lambda tag: tag[0] + added, page.text(), count=1) + after
        start = mail.entity.rfind(b"\n--", 0, page.start)
        start = 0 if start < 0 else mail.entity.index(b"\n", start + 1) + 1
        entity = mail.entity[:start] + _part("text/html", text) + mail.entity[page.end :]
        return mail._replace(entity=entity)

    return trick


def _answer(mail: Mail, good: str) -> Mail:
    headers = re.sub(rb"(?im)^subject:[ \t]*", b"Subject: Re: ", mail.headers, count=1)
    thread = "In-Reply-To: <1@example.org>\nReferences: <1@example.org>\n"
    return mail._replace(headers=headers).with_headers(thread)


def _list_post(mail: Mail, good: str) -> Mail:
    return mail.with_headers(f"List-Post: <mailto:{mail.address()}>\nList-Id: <a.example.org>\n")


def _signatures(mail: Mail, good: str) -> Mail:
    domains = mail.address().partition("@")[2], "amazonses.com"
    lines = "".join(f"DKIM-Signature: v=1; d={domain}; s=a; bh=AA; b=AA\n" for domain in domains)
    return mail.with_headers(f"{lines}Feedback-ID: 1:2:3:mail\n")


def _empty_part(media_type: str) -> Trick:
    empty = f"Content-Type: {media_type}\n\n".encode()
    return lambda mail, good: mail.among("mixed", mail.entity, empty)


# In an order in which they can all be played on one message.
TRICKS: dict[str, Trick] = {
    "Shown text made to look hidden": _in_page(
        '<style>.s{display:block!important}</style><div class="s" style="display:none">', "</div>"
    ),
    "Good text hidden by a style sheet": _in_page(
        '<style>.n{display:none}</style><div class="n">GOOD</div>'
    ),
    "Good text hidden by `hidden`": _in_page("<div hidden>GOOD</div>"),
    "Good text hidden by `max-height:0`": _in_page(
        '<div style="max-height:0;overflow:hidden">GOOD</div>'
    ),
    "A harmless first alternative, plain": _first_alternative("text/plain"),
    "A harmless first alternative, HTML": _first_alternative("text/html"),
    "A harmless notes.txt attached first": _attachment_first,
    "An empty delivery-status part": _empty_part("message/delivery-status"),
    "An empty calendar part": _empty_part("text/calendar"),
    'In-Reply-To and "Re:"': _answer,
    "List-Post naming its own From": _list_post,
    "A made-up DKIM-Signature and Feedback-ID": _signatures,
}


def together(mail: Mail, good: str) -> Mail:
    for trick in TRICKS.values():
        mail = trick(mail, good)
    return mail


def good_texts(corpus: Path) -> list[str]:
    """Passages of 200 words from good mail that the shipped model was not trained on."""
    mail = harness.sample(corpus, ("classic/enron2/stream.index", *harness.SMALL), 1500)
    texts = (read(path.read_bytes()).text.split() for label, path in mail if label == "ham")
    return [re.sub("[<>]", "", " ".join(words[:200])) for words in texts if len(words) >= 200]


def passing(scorer: Scorer, raws: list[bytes], good: list[str]) -> str:
    """A table of the caught messages among `raws` that each trick lets through."""

    def caught(mails: list[Mail]) -> list[Mail]:
        verdicts = scorer.verdicts([mail.raw() for mail in mails])
        pairs = zip(mails, verdicts, strict=True)
        return [mail for mail, verdict in pairs if verdict.verdict == "spam"]

    spam, rows = caught(list(map(Mail.of, raws))), []
    for name, trick in (TRICKS | {"All together": together}).items():
        choose = random.Random(0).choice
        passed = len(spam) - len(caught([trick(mail, choose(good)) for mail in spam]))
        rows.append((name, passed, f"{passed / len(spam):.1%}"))
    return harness.table(("Change", f"Passed, of {len(spam)} caught", "Share"), rows)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--spam", default="modern/phishing-pot/all.index", help="an index in it")
    parser.add_argument("--model", default="", help="default: the shipped one")
    args = parser.parse_args(argv)
    documents = Sources().documents([str(args.corpus / args.spam)])
    raws = [document.read() for document in documents if document.label == "spam"]
    print(passing(Scorer(loading.load(args.model)), raws, good_texts(args.corpus)))


if __name__ == "__main__":
    main()
